package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;

import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.host.CFunction;
import java.lang.foreign.Arena;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** One open NVTX range at a time. Without the library there is no profiler to see it. */
final class Nvtx {
  private record Calls(String file, CFunction push, CFunction pop) {}

  private static final Optional<Calls> CALLS =
      find("libnvtx3interop.so.1").or(() -> find("libnvToolsExt.so.1"));

  private boolean open;

  private static Optional<Calls> find(String file) {
    return CFunction.library(file)
        .filter(library -> library.find("nvtxRangePushA").isPresent())
        .map(
            library ->
                new Calls(
                    file,
                    CFunction.of(library, "nvtxRangePushA", ADDRESS),
                    CFunction.of(library, "nvtxRangePop")));
  }

  /** Always usable, since every job runs without it. */
  static GpuBackend.Component inspect() {
    return new GpuBackend.Component(
        "NVTX (optional)",
        true,
        CALLS.map(Calls::file).orElse("not found, so profilers show no ranges"));
  }

  /** Closes the open range, and opens another unless {@code name} is null. */
  void annotate(@Nullable String name) {
    if (CALLS.isEmpty()) {
      return;
    }
    if (open) {
      CALLS.get().pop().call();
    }
    open = name != null;
    if (name != null) {
      try (Arena arena = Arena.ofConfined()) {
        CALLS.get().push().call(arena.allocateFrom(name));
      }
    }
  }
}
