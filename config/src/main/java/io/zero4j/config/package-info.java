/** Reads, merges and checks configs, by one table of keys, and resolves them into settings. */
@Internal
@NullMarked
package io.zero4j.config;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
