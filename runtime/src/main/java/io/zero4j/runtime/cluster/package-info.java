/**
 * Ranks that are processes: who started them, how they find each other, and how one's failure
 * reaches all.
 */
@Internal
@NullMarked
package io.zero4j.runtime.cluster;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
