/** How units become flat, padded buckets. All of it is arithmetic: nothing here allocates. */
@Internal
@NullMarked
package io.zero4j.sharding.layout;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
