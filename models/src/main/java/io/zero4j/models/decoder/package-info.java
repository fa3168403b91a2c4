/** The decoder-only transformer that every supported family is a case of, and its passes. */
@Internal
@NullMarked
package io.zero4j.models.decoder;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
