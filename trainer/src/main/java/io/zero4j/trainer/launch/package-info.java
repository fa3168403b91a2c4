/** Where ranks run: the choice of device, the host's memory, and a process for each GPU. */
@Internal
@NullMarked
package io.zero4j.trainer.launch;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
