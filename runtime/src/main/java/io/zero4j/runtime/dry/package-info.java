/** The device that runs nothing, on which a job is sized before it allocates. */
@Internal
@NullMarked
package io.zero4j.runtime.dry;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
