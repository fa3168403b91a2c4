/** How an exchange, a store and a schedule are plugged into an engine. */
@Internal
@NullMarked
package io.zero4j.sharding.component;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
