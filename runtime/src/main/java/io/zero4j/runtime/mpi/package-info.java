/** Collectives among CPU processes, on Open MPI. */
@Internal
@NullMarked
package io.zero4j.runtime.mpi;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
