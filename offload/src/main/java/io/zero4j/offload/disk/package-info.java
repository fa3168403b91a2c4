/** Swap files, read and written with direct I/O. */
@Internal
@NullMarked
package io.zero4j.offload.disk;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
