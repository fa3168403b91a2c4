/** Hjson, the superset of JSON that DeepSpeed reads, with the line of every key. */
@Internal
@NullMarked
package io.zero4j.config.syntax;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
