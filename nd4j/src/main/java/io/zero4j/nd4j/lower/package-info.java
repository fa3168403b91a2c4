/**
 * Describes a DL4J network as a graph of zero4j's nodes. {@link io.zero4j.nd4j.lower.Lowerings} has
 * a small lowering for each class of layer, vertex and preprocessor.
 */
@Internal
@NullMarked
package io.zero4j.nd4j.lower;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
