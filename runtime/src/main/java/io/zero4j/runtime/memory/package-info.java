/** Arenas that are laid out before they are allocated, and the ledger of what they hold. */
@Internal
@NullMarked
package io.zero4j.runtime.memory;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
