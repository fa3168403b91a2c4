/**
 * Finds races and misordered collectives from what ops declare, without their having to happen, and
 * holds ops to what they declare.
 */
@Internal
@NullMarked
package io.zero4j.runtime.check;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
