/** What a run writes and shows: its folder, its metrics and its progress. */
@Internal
@NullMarked
package io.zero4j.trainer.output;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
