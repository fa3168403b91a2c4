/**
 * Checkpoints: their format, which {@code docs/checkpoints.md} fixes, and how ranks write and read
 * one.
 */
@Internal
@NullMarked
package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
