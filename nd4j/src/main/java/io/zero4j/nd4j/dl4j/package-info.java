/** DL4J layers whose weights are on lease, and the training step of a network made of them. */
@Internal
@NullMarked
package io.zero4j.nd4j.dl4j;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
