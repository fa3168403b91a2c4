/** One rank's turns at data that every rank reads in full. */
@Internal
@NullMarked
package io.zero4j.nd4j.sampler;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
