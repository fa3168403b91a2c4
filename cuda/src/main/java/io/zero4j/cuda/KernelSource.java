package io.zero4j.cuda;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.zero4j.runtime.op.Kernel;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.TreeMap;

/** All that NVRTC is given for one kernel file. */
record KernelSource(String file, String text, String prelude, List<String> options) {
  static final String PRELUDE = "prelude.cuh";

  static KernelSource of(Kernel kernel, String architecture) {
    // The code is for this very card, so it may use what only Hopper has.
    String target = architecture.equals("sm_90") ? "sm_90a" : architecture;
    List<String> options = List.of("--gpu-architecture=" + target, "--std=c++17", "-lineinfo");
    // As options, the macros would also reach NVRTC's built-in header, where T names other things.
    StringBuilder text = new StringBuilder();
    new TreeMap<>(kernel.macros())
        .forEach((macro, value) -> text.append("#define " + macro + " " + value + "\n"));
    text.append("#line 1\n")
        .append(
            Objects.requireNonNullElseGet(
                kernel.text(), () -> read(kernel.owner(), kernel.file())));
    return new KernelSource(kernel.file(), text.toString(), read(Kernel.class, PRELUDE), options);
  }

  /** All that the compiled code depends on. */
  List<String> cacheKey(String compilerVersion) {
    List<String> key = new ArrayList<>(List.of(compilerVersion, file, text, prelude));
    key.addAll(options);
    return key;
  }

  private static String read(Class<?> owner, String file) {
    try (InputStream in = owner.getResourceAsStream(file)) {
      if (in == null) {
        throw new IllegalArgumentException(
            file + " is not on the class path beside " + owner.getName());
      }
      return new String(in.readAllBytes(), UTF_8);
    } catch (IOException e) {
      throw new UncheckedIOException("cannot read " + file, e);
    }
  }
}
