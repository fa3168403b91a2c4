/**
 * The ops of the nodes, beside GEMMs and attention. Each has a Java body and a kernel, works in
 * fp32, bf16 or fp16, sums in fp32 in a fixed order, and takes any width.
 */
@Internal
@NullMarked
package io.zero4j.graph.op;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
