/** Block quantization: the format of a message, and the ops that write and read it. */
@Internal
@NullMarked
package io.zero4j.zeroplus.quantize;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
