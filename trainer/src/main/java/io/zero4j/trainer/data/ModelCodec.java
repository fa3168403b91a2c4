package io.zero4j.trainer.data;

import io.zero4j.engine.config.Job;
import io.zero4j.models.LanguageModel;

/** The tokenizer of a job that has a model and no data. */
public final class ModelCodec {
  private ModelCodec() {}

  /** Opens it as training on text would; the caller closes it. */
  public static Codec open(Job job, LanguageModel model) {
    return new TokenizerChoice(job, model).open().orElseThrow();
  }
}
