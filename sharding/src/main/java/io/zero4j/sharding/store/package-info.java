/** The store: where shards live, and who updates them. */
@Internal
@NullMarked
package io.zero4j.sharding.store;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
