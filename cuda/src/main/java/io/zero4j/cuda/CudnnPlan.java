package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_VARIANT_PACK_WORKSPACE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * An engine that cuDNN has built for a graph, and the sets of buffers that it has been bound to.
 */
final class CudnnPlan {
  /** Where a tensor is, given the addresses of an op's buffers. */
  @FunctionalInterface
  interface Place {
    long address(List<Long> buffers);

    static Place in(int buffer, long offsetBytes) {
      return buffers -> buffers.get(buffer) + offsetBytes;
    }
  }

  private record Binding(List<Long> buffers, long workspace) {}

  private final Cudnn library;
  private final Cudnn.Descriptor plan;
  private final Map<Long, Place> placeOfTensor;
  private final long workspaceBytes;
  private final Map<Binding, Cudnn.Descriptor> packs = new HashMap<>();

  CudnnPlan(Cudnn library, Cudnn.Descriptor plan, Map<Long, Place> placeOfTensor) {
    this.library = library;
    this.plan = plan;
    this.placeOfTensor = placeOfTensor;
    workspaceBytes = plan.getLong(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  }

  /** The call that queues the plan on these buffers. */
  Runnable bind(List<Long> buffers, CudaStream stream) {
    library.use(stream); // cuDNN may make streams of its own for it, which a capture forbids.
    Cudnn.Descriptor pack =
        packs.computeIfAbsent(new Binding(buffers, stream.workspace(workspaceBytes)), this::pack);
    return () -> library.execute(plan, pack, stream);
  }

  private Cudnn.Descriptor pack(Binding binding) {
    return library
        .describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        .pointers(
            CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
            placeOfTensor.values().stream()
                .mapToLong(place -> place.address(binding.buffers()))
                .toArray())
        .longs(
            CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS,
            placeOfTensor.keySet().stream().mapToLong(id -> id).toArray())
        .pointers(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, binding.workspace())
        .finish();
  }
}
