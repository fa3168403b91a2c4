/** The files of a Hugging Face folder: {@code config.json} and safetensors. */
@Internal
@NullMarked
package io.zero4j.models.file;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
