/** The public entry: a config, the ranks that train together, and the engine that they assemble. */
@NullMarked
package io.zero4j.engine;

import org.jspecify.annotations.NullMarked;
