/** GPT-2, under the names and shapes that it has in Transformers. */
@Internal
@NullMarked
package io.zero4j.models.gpt2;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
