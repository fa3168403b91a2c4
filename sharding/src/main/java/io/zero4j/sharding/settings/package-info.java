/** The typed settings that the engine runs by. */
@Internal
@NullMarked
package io.zero4j.sharding.settings;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
