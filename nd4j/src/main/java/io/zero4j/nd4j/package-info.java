/** Drop-in wrappers that shard an ND4J loop, a DL4J network or a SameDiff graph. */
@NullMarked
package io.zero4j.nd4j;

import org.jspecify.annotations.NullMarked;
