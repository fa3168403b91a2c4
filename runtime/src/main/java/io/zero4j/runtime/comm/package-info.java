/** Groups of ranks, the collectives among them, and the ledger of what those send. */
@Internal
@NullMarked
package io.zero4j.runtime.comm;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
