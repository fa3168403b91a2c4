/** zero4j beside PyTorch, on the same model, batch, precision, optimizer and clipping. */
@Internal
@NullMarked
package io.zero4j.benchmarks.peers;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
