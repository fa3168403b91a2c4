/** What every reader of users' settings shares. */
@NullMarked
package io.zero4j.runtime.text;

import org.jspecify.annotations.NullMarked;
