/** What zero4j may delete or replace among a user's files. */
@Internal
@NullMarked
package io.zero4j.runtime.file;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
