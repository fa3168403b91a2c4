/** A training job: sizing it, running it on each rank, and summing it up. */
@Internal
@NullMarked
package io.zero4j.trainer.job;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
