/** ND4J's updaters, regularization and gradient normalization, as rules of the engine. */
@Internal
@NullMarked
package io.zero4j.nd4j.update;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
