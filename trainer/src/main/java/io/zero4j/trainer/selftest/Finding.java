package io.zero4j.trainer.selftest;

import java.util.Optional;

/** How one check went, on all ranks alike. */
record Finding(boolean passed, String detail) {
  /** A failure if there is a {@code fault}, and otherwise a pass with {@code detail}. */
  static Finding of(Optional<String> fault, String detail) {
    return new Finding(fault.isEmpty(), fault.orElse(detail));
  }
}
