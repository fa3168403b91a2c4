/** The measurements that the planner's time model is fitted to, and those that check it. */
@Internal
@NullMarked
package io.zero4j.benchmarks.calibration;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
