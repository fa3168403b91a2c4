package io.zero4j.cuda;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.bytedeco.cuda.global.cudart.cudaGraphDebugDotFlagsVerbose;
import static org.bytedeco.cuda.global.cudart.cudaGraphDebugDotPrint;
import static org.bytedeco.cuda.global.cudart.cudaGraphDestroy;
import static org.bytedeco.cuda.global.cudart.cudaGraphExecDestroy;
import static org.bytedeco.cuda.global.cudart.cudaGraphInstantiateFlagUseNodePriority;
import static org.bytedeco.cuda.global.cudart.cudaGraphInstantiateWithFlags;
import static org.bytedeco.cuda.global.cudart.cudaGraphLaunch;
import static org.bytedeco.cuda.global.cudart.cudaStreamBeginCapture;
import static org.bytedeco.cuda.global.cudart.cudaStreamCaptureModeRelaxed;
import static org.bytedeco.cuda.global.cudart.cudaStreamEndCapture;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Graph;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import org.bytedeco.cuda.cudart.CUgraphExec_st;
import org.bytedeco.cuda.cudart.CUgraph_st;

/** A captured graph and its executable form. */
final class CudaGraph implements Graph {
  private final CudaStream origin;
  private final CUgraph_st graph;
  private final CUgraphExec_st executable = new CUgraphExec_st();
  private boolean closed;

  private CudaGraph(CudaStream origin, CUgraph_st graph) {
    this.origin = origin;
    this.graph = graph;
  }

  /** Captures what {@code calls} queue, without running it. */
  static CudaGraph instantiate(CudaStream origin, int captureMode, Runnable calls) {
    CudaGraph result = new CudaGraph(origin, capture(origin, captureMode, calls));
    try {
      // Without this flag a replay ignores the priorities of the streams.
      Status.cuda(
          cudaGraphInstantiateWithFlags(
              result.executable, result.graph, cudaGraphInstantiateFlagUseNodePriority),
          "cudaGraphInstantiateWithFlags");
      // No cudaGraphUpload: driver 580 crashes in it on the edges of NCCL's implicit launch order.
    } catch (RunFailedException e) {
      result.close();
      throw e;
    }
    return result;
  }

  /**
   * Makes library calls without running them, so that they check their arguments and load their
   * kernels.
   */
  static void rehearse(CudaStream stream, Runnable calls) {
    destroy(capture(stream, cudaStreamCaptureModeRelaxed, calls));
  }

  private static CUgraph_st capture(CudaStream origin, int mode, Runnable calls) {
    CUgraph_st graph = new CUgraph_st();
    Status.cuda(cudaStreamBeginCapture(origin.handle(), mode), "cudaStreamBeginCapture");
    try {
      calls.run();
    } catch (RuntimeException | Error e) {
      // Even a spoilt capture must be ended, to release every stream that joined it.
      Status.freed(cudaStreamEndCapture(origin.handle(), graph), "cudaStreamEndCapture");
      destroy(graph);
      throw e;
    }
    Status.cuda(cudaStreamEndCapture(origin.handle(), graph), "cudaStreamEndCapture");
    return graph;
  }

  private static void destroy(CUgraph_st graph) {
    if (!graph.isNull()) {
      Status.freed(cudaGraphDestroy(graph), "cudaGraphDestroy");
    }
  }

  @Override
  public void launch() {
    Watchdog watchdog = origin.device().watchdog();
    watchdog.check();
    requireOpen();
    try {
      watchdog.guard(
          "cudaGraphLaunch",
          () -> Status.cuda(cudaGraphLaunch(executable, origin.handle()), "cudaGraphLaunch"));
    } catch (RunFailedException e) {
      throw watchdog.fail(e);
    }
  }

  @Override
  public Optional<String> describe() {
    requireOpen();
    try {
      Path file = Files.createTempFile("zero4j-graph", ".dot");
      try {
        Status.cuda(
            cudaGraphDebugDotPrint(graph, file.toString(), cudaGraphDebugDotFlagsVerbose),
            "cudaGraphDebugDotPrint");
        return Optional.of(new String(Files.readAllBytes(file), UTF_8));
      } finally {
        Files.deleteIfExists(file);
      }
    } catch (IOException e) {
      throw new UncheckedIOException("cannot print a graph to a temporary file", e);
    }
  }

  private void requireOpen() {
    if (closed) {
      throw new IllegalStateException("this graph is closed");
    }
  }

  /** A launch that is still running goes on: CUDA frees the graph after it. */
  @Override
  public void close() {
    if (closed) {
      return;
    }
    closed = true;
    origin.device().forget(this);
    if (!executable.isNull()) {
      Status.freed(cudaGraphExecDestroy(executable), "cudaGraphExecDestroy");
    }
    destroy(graph);
  }
}
