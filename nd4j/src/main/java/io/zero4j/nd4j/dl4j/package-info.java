/**
 * A DL4J network or graph whose weights lie in an engine: its training step, and its plain copies.
 */
@Internal
@NullMarked
package io.zero4j.nd4j.dl4j;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
