/**
 * Jinja as Transformers runs it for chat templates. A template is untrusted: it sees only strings,
 * numbers, lists and dicts, nothing here uses reflection or opens a file, and all work is metered.
 */
@Internal
@NullMarked
package io.zero4j.trainer.data.jinja;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
