/**
 * Where state lives when it leaves the device: host memory and swap files, and the pipeline of
 * tiles that updates it.
 */
@Internal
@NullMarked
package io.zero4j.offload;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
