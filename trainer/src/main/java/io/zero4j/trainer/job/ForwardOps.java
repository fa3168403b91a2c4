package io.zero4j.trainer.job;

import io.zero4j.models.Models;

/** What a model computes. */
final class ForwardOps {
  private ForwardOps() {}

  static String of(String configJson, String source) {
    return Models.mathematics(configJson, source);
  }
}
