package io.zero4j.benchmarks.jmh;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Op;
import java.util.Collections;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.OperationsPerInvocation;
import org.openjdk.jmh.annotations.TearDown;

/** The cost of an op that does next to nothing: launched by itself, and replayed in a graph. */
@OperationsPerInvocation(Launches.OPS)
public class Launches extends OnDevice {
  static final int OPS = 500;

  private Graph graph;

  @Override
  Op op() {
    return new Convert(noise(DataType.FP32, 8, 0, 1), noise(DataType.BF16, 8, 0, 1), false);
  }

  @Override
  void prepare() {
    // A kernel is compiled at its first launch, which a capture must not be.
    runAndWait(op);
    graph = opened.instantiate(stream, Collections.nCopies(OPS, new Command.Run(stream, op)));
  }

  @Override
  void release() {
    graph.close();
  }

  /** Keeps the device's own time out of the host's. */
  @TearDown(Level.Invocation)
  public void drain() {
    stream.synchronize();
  }

  @Benchmark
  public void launch() {
    for (int i = 0; i < OPS; i++) {
      stream.launch(op);
    }
  }

  @Benchmark
  public void replay() {
    graph.launch();
  }
}
