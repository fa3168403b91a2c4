/**
 * ZeRO++: an exchange that sends less between nodes, by quantizing and by moving data in two hops.
 */
@Internal
@NullMarked
package io.zero4j.zeroplus;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
