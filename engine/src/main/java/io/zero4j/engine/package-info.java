/** Where a program starts: a config, ranks, and an engine for each rank. */
@NullMarked
package io.zero4j.engine;

import org.jspecify.annotations.NullMarked;
