/**
 * What a job will cost, from the real engine on the dry-run device, and which settings cost least.
 */
@Internal
@NullMarked
package io.zero4j.trainer.plan;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
