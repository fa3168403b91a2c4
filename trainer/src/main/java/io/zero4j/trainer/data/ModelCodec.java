package io.zero4j.trainer.data;

import io.zero4j.config.Job;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.file.TokenizerAssets;
import java.util.HashSet;
import java.util.Set;

/** A model's tokenizer, as generation uses it. */
public final class ModelCodec {
  private ModelCodec() {}

  /** Opens it for a job without data, as training on text would; the caller closes it. */
  public static TextCodec open(Job job, LanguageModel model) {
    return new TokenizerChoice(job, model).open().orElseThrow();
  }

  /** The ids at which generation stops: the EOS, and all that {@code files} name. */
  public static Set<Integer> stops(TextCodec codec, TokenizerAssets files, LanguageModel model) {
    Set<Integer> stops = new HashSet<>(files.stops(model.configJson()));
    codec.marks().end().ifPresent(stops::add);
    return stops;
  }
}
