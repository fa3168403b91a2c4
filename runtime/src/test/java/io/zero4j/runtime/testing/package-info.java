/** Fixtures and contracts that the tests of every module share. */
@Internal
@NullMarked
package io.zero4j.runtime.testing;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
