/** Draws charts as static SVG, for a run's plot and for the benchmarks' report. */
@Internal
@NullMarked
package io.zero4j.trainer.chart;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
