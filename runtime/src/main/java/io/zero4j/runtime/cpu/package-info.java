/** The CPU back end: off-heap memory, streams as threads, and ranks as threads of one JVM. */
@Internal
@NullMarked
package io.zero4j.runtime.cpu;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
