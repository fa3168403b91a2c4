package io.zero4j.offload.stray;

import ai.djl.huggingface.tokenizers.TokenizerConfig;
import io.zero4j.nd4j.standin.StandIns;
import io.zero4j.prefetch.PrefetchSettings;
import io.zero4j.runtime.device.Stream;
import java.lang.reflect.Proxy;
import java.net.Socket;
import java.net.URL;
import java.util.Random;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.nd4j.linalg.api.ndarray.INDArray;
import picocli.CommandLine;

/** Breaks each of the design's rules. It is read, and never run. */
public interface Stray {
  void uses(PrefetchSettings sibling, Stream stream, Random random, Socket socket, URL address);

  void uses(CUstream_st preset, INDArray array, CommandLine line, TokenizerConfig rest);

  void uses(Proxy proxy, StandIns standIns, StackWalker walker);

  default void leave() {
    System.out.println("leaving");
    System.exit(1);
  }
}
