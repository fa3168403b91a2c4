package io.zero4j.cuda;

import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.CompoundOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/** Runs a compound op as one kernel if it has one for this card, or else part by part. */
final class CompoundOps {
  private CompoundOps() {}

  static Runnable prepare(
      CompoundOp op, KernelLauncher kernels, CudaStream stream, boolean replayed) {
    CudaDevice device = stream.device();
    GpuInfo card = device.card();
    List<Launch> fused = card.isHopper() ? op.launchesOnHopper(card.multiprocessors()) : List.of();
    if (!fused.isEmpty()) {
      return kernels.prepare(fused, stream);
    }
    List<Runnable> calls =
        op.persistentForms().stream()
            .filter(form -> fits(form.launch(), card))
            .findFirst()
            .map(
                form ->
                    List.of(
                        device.prepare(new Clear(form.counters()), stream, replayed),
                        kernels.prepareCooperative(form.launch(), stream)))
            .orElseGet(
                () ->
                    op.parts().stream()
                        .map(part -> device.prepare(part, stream, replayed))
                        .toList());
    return () -> calls.forEach(Runnable::run);
  }

  private static boolean fits(Launch launch, GpuInfo card) {
    return card.holds((long) launch.blocksX() * launch.blocksY(), launch.sharedBytes());
  }
}
