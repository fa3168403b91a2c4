/** Optimizers as fused ops, and the schedules of their learning rate. */
@Internal
@NullMarked
package io.zero4j.sharding.optim;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
