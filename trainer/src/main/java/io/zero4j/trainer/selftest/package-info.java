/** Whether a cluster works and how fast its links are, found by running on it. */
@Internal
@NullMarked
package io.zero4j.trainer.selftest;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
