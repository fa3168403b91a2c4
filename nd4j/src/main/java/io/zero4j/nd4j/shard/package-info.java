/**
 * What all wrappers share: their tensors in an engine, and ranks that stay in step on uneven data.
 */
@Internal
@NullMarked
package io.zero4j.nd4j.shard;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
