/** The command line: {@code train}, {@code check} and {@code doctor}. */
@Internal
@NullMarked
package io.zero4j.trainer;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
