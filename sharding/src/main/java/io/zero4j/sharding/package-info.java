/** The engine, and what a model tells it: parameters in units, which it borrows through leases. */
@NullMarked
package io.zero4j.sharding;

import org.jspecify.annotations.NullMarked;
