/**
 * The time model: what each op costs on a cluster, and a step's streams replayed in simulated time.
 */
@Internal
@NullMarked
package io.zero4j.trainer.plan.time;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
