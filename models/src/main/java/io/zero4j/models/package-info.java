/**
 * Language models as fixed programs of ops, and the Hugging Face folders that they come from and go
 * to.
 */
@Internal
@NullMarked
package io.zero4j.models;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
