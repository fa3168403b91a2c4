/** Steps that are made wholly of declared ops, and so can be sized, checked and replayed. */
@Internal
@NullMarked
package io.zero4j.sharding.program;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
