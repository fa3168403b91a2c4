/** The schedule: when ops are issued, and on which stream. */
@Internal
@NullMarked
package io.zero4j.sharding.schedule;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
