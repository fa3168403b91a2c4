/** Typed views of device memory, and the two ways in which a job can fail. */
@NullMarked
package io.zero4j.runtime;

import org.jspecify.annotations.NullMarked;
