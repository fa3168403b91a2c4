/** A small model with a reference, for the tests of the engine and of every seam. */
@Internal
@NullMarked
package io.zero4j.sharding.testing;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
