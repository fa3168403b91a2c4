package io.zero4j.trainer.data;

import ai.djl.huggingface.tokenizers.jni.TokenizersLibrary;

/** Shows that the tokenizers' native library works, without a tokenizer's file. */
public final class TokenizerProbe {
  private static final String ONE_WORD =
      """
      {"model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}}""";

  private TokenizerProbe() {}

  /** Loads the library and encodes a word, or throws what a job would, with the cure. */
  public static void run() {
    TokenizersLibrary library = NativeTokenizers.get();
    long tokenizer = library.createTokenizerFromString(ONE_WORD);
    try {
      library.deleteEncoding(library.encode(tokenizer, "a", false));
    } finally {
      library.deleteTokenizer(tokenizer);
    }
  }
}
