package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudart.CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED;
import static org.bytedeco.cuda.global.cudart.cuDeviceGet;
import static org.bytedeco.cuda.global.cudart.cuDeviceGetAttribute;
import static org.bytedeco.cuda.global.cudart.cuDeviceGetName;
import static org.bytedeco.cuda.global.cudart.cudaDevAttrComputeCapabilityMajor;
import static org.bytedeco.cuda.global.cudart.cudaDevAttrComputeCapabilityMinor;
import static org.bytedeco.cuda.global.cudart.cudaDevAttrCooperativeLaunch;
import static org.bytedeco.cuda.global.cudart.cudaDevAttrMaxSharedMemoryPerBlockOptin;
import static org.bytedeco.cuda.global.cudart.cudaDevAttrMultiProcessorCount;
import static org.bytedeco.cuda.global.cudart.cudaDeviceGetAttribute;
import static org.bytedeco.cuda.global.cudart.cudaSetDevice;

/**
 * A GPU.
 *
 * @param architecture as NVRTC spells it, such as "sm_90"
 * @param multicast whether it lies behind an NVSwitch that can run NVLS
 * @param shared whether other ranks may be running on it
 */
record GpuInfo(
    int ordinal,
    String name,
    String architecture,
    int multiprocessors,
    boolean multicast,
    boolean shared) {
  /** Makes a GPU's primary context current on this thread. */
  static GpuInfo select(int ordinal, boolean shared) {
    Status.cuda(cudaSetDevice(ordinal), "cudaSetDevice(" + ordinal + ")");
    int[] device = {0};
    byte[] name = new byte[256];
    Status.driver(cuDeviceGet(device, ordinal), "cuDeviceGet");
    Status.driver(cuDeviceGetName(name, name.length - 1, device[0]), "cuDeviceGetName");
    int[] multicast = {0};
    Status.driver(
        cuDeviceGetAttribute(multicast, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, device[0]),
        "cuDeviceGetAttribute");
    return new GpuInfo(
        ordinal,
        Pointers.text(name),
        "sm_"
            + attribute(ordinal, cudaDevAttrComputeCapabilityMajor)
            + attribute(ordinal, cudaDevAttrComputeCapabilityMinor),
        attribute(ordinal, cudaDevAttrMultiProcessorCount),
        multicast[0] != 0,
        shared);
  }

  /** For any further thread that calls CUDA, which would otherwise make a context on GPU 0. */
  void makeCurrent() {
    Status.freed(cudaSetDevice(ordinal), "cudaSetDevice");
  }

  boolean isHopper() {
    return architecture.equals("sm_90");
  }

  /** Whether a persistent kernel can have a multiprocessor for each of its blocks. */
  boolean holds(long blocks, int sharedBytes) {
    return blocks <= multiprocessors
        && attribute(ordinal, cudaDevAttrComputeCapabilityMajor) >= 8
        && attribute(ordinal, cudaDevAttrCooperativeLaunch) != 0
        && attribute(ordinal, cudaDevAttrMaxSharedMemoryPerBlockOptin) >= sharedBytes;
  }

  private static int attribute(int ordinal, int attribute) {
    int[] value = {0};
    Status.cuda(cudaDeviceGetAttribute(value, attribute, ordinal), "cudaDeviceGetAttribute");
    return value[0];
  }
}
