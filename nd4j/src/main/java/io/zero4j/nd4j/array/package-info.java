/** ND4J arrays over memory that ND4J does not own. */
@Internal
@NullMarked
package io.zero4j.nd4j.array;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
