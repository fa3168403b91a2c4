package io.zero4j.benchmarks;

import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.op.Op;
import java.util.Arrays;

/** Medians of timings, taken in turns so that a change in the machine's speed hits all alike. */
public final class Stopwatch {
  private static final int WARM_UP_ROUNDS = 3;

  private Stopwatch() {}

  /** Runs each job once a round, and returns the median seconds of each. */
  static double[] alternate(int rounds, Runnable... jobs) {
    return Arrays.stream(times(rounds, jobs)).mapToDouble(Stopwatch::median).toArray();
  }

  /** The seconds of each job in each round. */
  public static double[][] times(int rounds, Runnable... jobs) {
    double[][] seconds = new double[jobs.length][rounds];
    for (int round = -WARM_UP_ROUNDS; round < rounds; round++) {
      for (int job = 0; job < jobs.length; job++) {
        long start = System.nanoTime();
        jobs[job].run();
        seconds[job][Math.max(0, round)] = (System.nanoTime() - start) / 1e9;
      }
    }
    return seconds;
  }

  public static double median(double[] values) {
    return Arrays.stream(values).sorted().skip(values.length / 2).findFirst().orElseThrow();
  }

  /** Queues an op several times and waits, so that the launch does not count. */
  public static Runnable repeating(Stream stream, Op op, int times) {
    return () -> {
      for (int i = 0; i < times; i++) {
        stream.launch(op);
      }
      stream.synchronize();
    };
  }
}
