/** Ops, each declared once for all devices, and the ones that every module needs. */
@Internal
@NullMarked
package io.zero4j.runtime.op;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
