/** What every back end provides: devices, streams, events and graphs. */
@Internal
@NullMarked
package io.zero4j.runtime.device;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
