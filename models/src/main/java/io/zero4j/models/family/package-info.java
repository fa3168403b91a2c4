/**
 * What sets GPT-2, Llama and Qwen2 apart: their settings, and their names and shapes in
 * Transformers.
 */
@Internal
@NullMarked
package io.zero4j.models.family;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
