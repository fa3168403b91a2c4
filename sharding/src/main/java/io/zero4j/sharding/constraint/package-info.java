/** Bounds on weights, which follow each update in any store. */
@Internal
@NullMarked
package io.zero4j.sharding.constraint;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
