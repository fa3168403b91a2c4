/**
 * The ops of a transformer beside matrix products and attention. Each has a Java body and a kernel,
 * works in fp32, bf16 or fp16, sums in fp32 in a fixed order, and takes any width.
 */
@Internal
@NullMarked
package io.zero4j.models.op;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
