package io.zero4j.cuda;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.device.ControlChannel;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import java.util.ArrayList;
import java.util.List;

/** NVIDIA GPUs. The presets' natives are loaded only once the driver has shown a GPU. */
public final class CudaBackend implements GpuBackend {
  private static final int AMPERE = 80;

  @Override
  public int gpuCount() {
    return Driver.get().gpus();
  }

  @Override
  public List<String> cardIds() {
    return Driver.get().cards().stream().map(Driver.Gpu::uuid).toList();
  }

  @Override
  public boolean hasBf16() {
    return Driver.get().cards().stream().allMatch(card -> card.capability() >= AMPERE);
  }

  @Override
  public boolean hasFp8() {
    return Driver.get().cards().stream()
        .allMatch(card -> card.capability() / 10.0 >= FP8_CAPABILITY);
  }

  @Override
  public List<Component> inspect() {
    Driver driver = Driver.get();
    List<Component> components = new ArrayList<>();
    components.add(new Component("NVIDIA driver", driver.usable(), driver.detail()));
    for (Library library : Library.values()) {
      components.add(
          driver.usable()
              ? library.inspect()
              : new Component(library.toString(), false, "not checked: it needs the driver"));
    }
    components.add(Nvtx.inspect());
    return components;
  }

  @Override
  public String installCommand() {
    return Library.INSTALL_COMMAND;
  }

  @Override
  public Device open(Options options) {
    Driver driver = Driver.get();
    if (!driver.usable()) {
      throw new BadInputException(
          "no GPU can be used (NVIDIA driver: "
              + driver.detail()
              + "): run on the CPU, or on a machine with an NVIDIA GPU and driver 580 or later");
    }
    boolean shared = "1".equals(System.getenv(SHARE_GPU));
    int card = cardOf(options.card(), driver.gpus(), shared);
    Library.CUDART.require();
    Library.NVRTC.require();
    Library.CUBLAS.require();
    return new CudaDevice(GpuInfo.select(card, shared), options);
  }

  static int cardOf(int localRank, int gpus, boolean shared) {
    if (localRank >= gpus && !shared) {
      throw new BadInputException(
          "local rank %d has no GPU of its own, since this node shows %d: start fewer ranks, or set %s=1 to let ranks share a GPU for testing"
              .formatted(localRank, gpus, SHARE_GPU));
    }
    return localRank % gpus;
  }

  @Override
  public void tie(Device device, ControlChannel controlChannel) {
    ours(device).watchdog().tie(controlChannel);
  }

  @Override
  public byte[] newJobId(Device device) {
    ours(device).loadNccl();
    return NcclHandle.newJobId();
  }

  @Override
  public Communicator connect(Device device, byte[] jobId, int rank, int size) {
    if (size < 2 || rank < 0 || rank >= size) {
      throw new IllegalArgumentException("cannot connect rank " + rank + " of " + size);
    }
    CudaDevice gpu = ours(device);
    gpu.loadNccl();
    return NcclCommunicator.connect(gpu, jobId, rank, size);
  }

  private static CudaDevice ours(Device device) {
    if (device instanceof CudaDevice gpu) {
      return gpu;
    }
    throw new IllegalArgumentException(device.description() + " was not opened by this back end");
  }
}
