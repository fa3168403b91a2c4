/** Microbenchmarks under JMH, which {@code bin/jmh} compiles and runs. */
@Internal
@NullMarked
package io.zero4j.benchmarks.jmh;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
