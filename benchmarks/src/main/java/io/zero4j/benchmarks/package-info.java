/** The {@code bench} command: each benchmark measures one claim beside its baseline, in one run. */
@Internal
@NullMarked
package io.zero4j.benchmarks;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
