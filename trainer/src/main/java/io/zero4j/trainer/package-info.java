/** {@link io.zero4j.trainer.Trainer}, which runs a job from Java, and the command line over it. */
@NullMarked
package io.zero4j.trainer;

import org.jspecify.annotations.NullMarked;
