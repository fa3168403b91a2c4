/** Muon's work on whole matrices: bringing each to one rank, and orthogonalizing it there. */
@Internal
@NullMarked
package io.zero4j.sharding.muon;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
