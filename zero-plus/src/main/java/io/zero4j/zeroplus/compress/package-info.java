/** Compression of the all-reduce between replicas: PowerSGD and Top-K, with error feedback. */
@Internal
@NullMarked
package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
