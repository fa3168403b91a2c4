/** A SameDiff graph whose variables are on lease. */
@Internal
@NullMarked
package io.zero4j.nd4j.samediff;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
