/** Training data: where tokens come from, and which of them each step takes. */
@Internal
@NullMarked
package io.zero4j.trainer.data;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
