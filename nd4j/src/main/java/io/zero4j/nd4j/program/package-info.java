/**
 * Runs lowered graphs on a wrapper's engine: a plan for each shape of batch, all in one piece of
 * memory, with batches copied in behind the running step.
 */
@Internal
@NullMarked
package io.zero4j.nd4j.program;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
