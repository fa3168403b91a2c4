/**
 * The families of language models. A family's file shows its mathematics and its names in
 * Transformers; what its {@code config.json} holds is read beside it.
 */
@Internal
@NullMarked
package io.zero4j.models.family;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
