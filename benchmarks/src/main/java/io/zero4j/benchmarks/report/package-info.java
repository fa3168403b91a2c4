/** Results as JSON and CSV with the machine's description, and the HTML page that plots them. */
@Internal
@NullMarked
package io.zero4j.benchmarks.report;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
