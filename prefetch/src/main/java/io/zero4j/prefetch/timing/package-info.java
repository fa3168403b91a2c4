/**
 * Times what the device really does, inside graphs too: exposed communication, collectives and the
 * trace.
 */
@Internal
@NullMarked
package io.zero4j.prefetch.timing;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
