/**
 * The schedule that hides communication: dedicated streams, look-ahead, graphs and the SM budget.
 */
@Internal
@NullMarked
package io.zero4j.prefetch;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
