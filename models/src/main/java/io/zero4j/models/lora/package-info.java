/** LoRA adapters for language models, as PEFT chooses, names and stores them. */
@Internal
@NullMarked
package io.zero4j.models.lora;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
