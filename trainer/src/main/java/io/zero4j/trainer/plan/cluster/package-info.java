/** The machines that a plan is made for: cluster files, their units and their presets. */
@Internal
@NullMarked
package io.zero4j.trainer.plan.cluster;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
