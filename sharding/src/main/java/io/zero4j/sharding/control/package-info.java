/** The end of a step, decided on the device: the norm, the clip, the skip and the loss scale. */
@Internal
@NullMarked
package io.zero4j.sharding.control;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
