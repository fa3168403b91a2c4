package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_ENGINEHEUR_MODE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_ENGINEHEUR_RESULTS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_ENGINECFG_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_HEUR_MODE_A;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_HEUR_MODE;

import io.zero4j.cuda.Cudnn.Descriptor;
import io.zero4j.runtime.RunFailedException;
import java.util.List;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Makes execution plans for graphs that cuDNN compiles a kernel for. That takes half a second each,
 * so they are kept on disk, where one that cannot be stored or loaded costs only that time.
 */
record CudnnPlanner(GpuInfo card, DiskCache cache) {
  private static final Logger LOG = LoggerFactory.getLogger(CudnnPlanner.class);
  private static final int MOST_ENGINES = 16;

  /**
   * Takes the first engine that the heuristics offer and that can be built.
   *
   * @throws RunFailedException if there is none
   */
  Descriptor plan(Cudnn library, Descriptor graph) {
    List<String> key = List.of(card.toString(), Library.CUDNN.version(), graph.fingerprint());
    return cache
        .get(key)
        .flatMap(stored -> load(library, stored))
        .orElseGet(() -> store(key, build(library, graph)));
  }

  private static Descriptor build(Cudnn library, Descriptor graph) {
    List<Descriptor> engines =
        library
            .describe(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
            .refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
            .code(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
            .finish()
            .getDescriptors(
                CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, MOST_ENGINES);
    RunFailedException refusal = new RunFailedException("its heuristics offer none");
    for (Descriptor engine : engines) {
      try {
        return begin(library).refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine).finish();
      } catch (RunFailedException e) {
        refusal = e;
      }
    }
    throw refusal;
  }

  private Descriptor store(List<String> key, Descriptor plan) {
    try {
      cache.put(key, plan.getText(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION));
    } catch (RunFailedException e) {
      LOG.info("cuDNN cannot store a plan, so each run compiles it: {}", e.getMessage());
    }
    return plan;
  }

  private static Optional<Descriptor> load(Cudnn library, byte[] stored) {
    try {
      return Optional.of(
          begin(library).text(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, stored).finish());
    } catch (RunFailedException e) {
      LOG.info("cuDNN cannot load a stored plan, and compiles it anew: {}", e.getMessage());
      return Optional.empty();
    }
  }

  private static Descriptor begin(Cudnn library) {
    return library
        .describe(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        .handle(CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
  }
}
