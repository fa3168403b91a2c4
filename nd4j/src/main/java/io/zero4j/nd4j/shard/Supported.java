package io.zero4j.nd4j.shard;

import io.zero4j.engine.Rank;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.host.Simd;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicBoolean;
import org.nd4j.linalg.factory.Nd4j;

/** What the wrappers can run on, and the words in which they refuse the rest. */
public final class Supported {
  private static final String CUDA_BACKEND = "org/nd4j/linalg/jcublas/JCublasBackend.class";
  private static final AtomicBoolean FLAGS_MENTIONED = new AtomicBoolean();

  private Supported() {}

  /** Refuses a GPU for what computes with ND4J. */
  public static void requireCpu(Rank rank) {
    requireCpuBackend();
    if (rank.onGpu()) {
      throw new BadInputException(
          "ND4J's kernels compute on the CPU, but "
              + rank
              + " is on "
              + rank.location().device().description()
              + ": start the ranks with Zero.spawn or Zero.joinOnCpu");
    }
    if (!Simd.isVectorized() && !FLAGS_MENTIONED.getAndSet(true)) {
      UserWarnings.warn("The JVM flag --add-modules jdk.incubator.vector can make training faster");
    }
  }

  /** Comes before the first use of ND4J, whose CUDA back end would fail in native code. */
  public static void requireCpuBackend() {
    requireCpuBackend(Objects.requireNonNull(Nd4j.class.getClassLoader()));
  }

  static void requireCpuBackend(ClassLoader classPath) {
    if (classPath.getResource(CUDA_BACKEND) != null) {
      throw new BadInputException(
          "ND4J's CUDA back end is not supported: it needs CUDA 11.6, and cannot share a class path with zero4j's CUDA presets."
              + " Remove nd4j-cuda, and use nd4j-native");
    }
  }

  /** Fails on every rank, with the first difference, unless all describe their models alike. */
  public static void requireSame(String models, List<String> lines, Rank rank) {
    rank.location()
        .firstDifference(lines)
        .ifPresent(
            difference -> {
              throw new BadInputException(
                  "the ranks were given different "
                      + models
                      + ": "
                      + difference
                      + ". Give every rank the same one");
            });
  }

  /** The refusal of anything but fp32. */
  public static BadInputException dataType(String what, Object type) {
    return new BadInputException(
        what
            + " has the data type "
            + type
            + ", but the ND4J wrappers support only FLOAT (fp32): the engine's masters are fp32."
            + " To compute in 16 bits, set bf16.enabled in the config, which needs zero4j's kernels");
  }

  /** The refusal of a call or a setting. */
  public static BadInputException refusal(String what, String cure) {
    return new BadInputException(what + " is not supported on a sharded model: " + cure);
  }
}
