/**
 * Describes a SameDiff graph as one of zero4j's. A whole batch is one sample to that graph, so an
 * op's axes are SameDiff's own, and it may do anything with the rows.
 */
@Internal
@NullMarked
package io.zero4j.nd4j.samediff.lower;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
