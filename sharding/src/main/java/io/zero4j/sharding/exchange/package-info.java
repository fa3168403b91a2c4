/** The exchange: how weights are gathered and gradients reduced. */
@Internal
@NullMarked
package io.zero4j.sharding.exchange;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
