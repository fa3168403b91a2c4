/**
 * The runtime on NVIDIA GPUs: CUDA, NVRTC, cuBLASLt, cuDNN and NCCL through the JavaCPP presets.
 */
@Internal
@NullMarked
package io.zero4j.cuda;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
