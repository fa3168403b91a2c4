package io.zero4j.trainer.selftest;

import java.util.Optional;

/** How one check went, on all ranks alike. */
record CheckResult(boolean passed, String detail) {
  /** A failure if there is a {@code fault}, and otherwise a pass with {@code detail}. */
  static CheckResult of(Optional<String> fault, String detail) {
    return new CheckResult(fault.isEmpty(), fault.orElse(detail));
  }
}
