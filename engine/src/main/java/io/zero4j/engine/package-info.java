/**
 * Where a program starts: a {@link io.zero4j.engine.ZeroConfig}, the ranks that {@link
 * io.zero4j.engine.Zero} starts or joins, and an engine for each {@link io.zero4j.engine.Rank}.
 */
@NullMarked
package io.zero4j.engine;

import org.jspecify.annotations.NullMarked;
