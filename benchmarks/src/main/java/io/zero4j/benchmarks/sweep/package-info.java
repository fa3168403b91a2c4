/**
 * Whole training runs in fresh processes: the trade-off sweep, and the confirmation of a setting.
 */
@Internal
@NullMarked
package io.zero4j.benchmarks.sweep;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
