/** What the Java bodies of ops are made of: worker threads, conversions, vector loops and BLAS. */
@Internal
@NullMarked
package io.zero4j.runtime.host;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
