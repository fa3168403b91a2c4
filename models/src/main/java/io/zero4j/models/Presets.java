package io.zero4j.models;

import java.util.Map;

/** The configs of well-known sizes. None has dropout. */
final class Presets {
  private static final String LLAMA_3 =
      """
      "model_type": "llama", "vocab_size": 128256, "max_position_embeddings": 131072,
      "rms_norm_eps": 1e-5, "rope_theta": 500000.0, "bos_token_id": 128000, "eos_token_id": 128001,
      "rope_scaling": {"rope_type": "llama3", "factor": %s, "low_freq_factor": 1.0,
                       "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
      """;
  private static final String SMALL_LLAMA =
      """
      "model_type": "llama", "vocab_size": 49152, "max_position_embeddings": 8192,
      "rms_norm_eps": 1e-5, "rope_theta": 100000.0, "bos_token_id": 0, "eos_token_id": 0
      """;
  private static final String QWEN_2 =
      """
      "model_type": "qwen2", "vocab_size": %s, "max_position_embeddings": 32768,
      "rms_norm_eps": 1e-6, "rope_theta": 1000000.0, "bos_token_id": 151643, "eos_token_id": 151643
      """;

  private static final String QWEN_3 =
      """
      "model_type": "qwen3", "vocab_size": 151936, "max_position_embeddings": 40960, "head_dim": 128,
      "rms_norm_eps": 1e-6, "rope_theta": 1000000.0, "bos_token_id": 151643, "eos_token_id": 151645
      """;

  private static final String MISTRAL =
      """
      "model_type": "mistral", "vocab_size": 32768, "max_position_embeddings": 32768, "sliding_window": null,
      "rms_norm_eps": 1e-5, "rope_theta": 1000000.0, "bos_token_id": 1, "eos_token_id": 2
      """;
  private static final String QWEN_3_MOE =
      """
      "model_type": "qwen3_moe", "vocab_size": 151936, "max_position_embeddings": 40960, "head_dim": 128,
      "num_experts": 128, "num_experts_per_tok": 8, "norm_topk_prob": true, "moe_intermediate_size": %s,
      "rms_norm_eps": 1e-6, "rope_theta": 1000000.0, "bos_token_id": 151643, "eos_token_id": 151645
      """;
  private static final String MIXTRAL =
      """
      "model_type": "mixtral", "vocab_size": 32000, "max_position_embeddings": 32768, "num_local_experts": 8,
      "num_experts_per_tok": 2, "rms_norm_eps": 1e-5, "rope_theta": 1000000.0, "bos_token_id": 1, "eos_token_id": 2
      """;
  private static final String PHI_3 =
      """
      "model_type": "phi3", "vocab_size": 32064, "max_position_embeddings": 4096, "sliding_window": 2047,
      "original_max_position_embeddings": 4096, "bos_token_id": 1, "eos_token_id": 32000
      """;
  private static final String GEMMA_3 =
      """
      "model_type": "gemma3_text", "vocab_size": 262144, "max_position_embeddings": 32768, "head_dim": 256,
      "sliding_window": 512, "bos_token_id": 2, "eos_token_id": 1
      """;

  static final Map<String, String> BY_NAME =
      Map.ofEntries(
          Map.entry("gpt2-124m", gpt2(12, 12, 768)),
          Map.entry("gpt2-774m", gpt2(36, 20, 1280)),
          Map.entry("gpt2-1.5b", gpt2(48, 25, 1600)),
          Map.entry("gpt2-6.7b", gpt2(32, 32, 4096)),
          Map.entry("llama-135m", llama(SMALL_LLAMA, 30, 9, 3, 576, 1536, true)),
          Map.entry("llama-1b", llama(LLAMA_3.formatted(32.0), 16, 32, 8, 2048, 8192, true)),
          Map.entry("llama-3b", llama(LLAMA_3.formatted(32.0), 28, 24, 8, 3072, 8192, true)),
          Map.entry("llama-8b", llama(LLAMA_3.formatted(8.0), 32, 32, 8, 4096, 14_336, false)),
          Map.entry(
              "llama-405b", llama(LLAMA_3.formatted(8.0), 126, 128, 8, 16_384, 53_248, false)),
          Map.entry("qwen2-0.5b", llama(QWEN_2.formatted(151_936), 24, 14, 2, 896, 4864, true)),
          Map.entry("qwen2-1.5b", llama(QWEN_2.formatted(151_936), 28, 12, 2, 1536, 8960, true)),
          Map.entry("qwen2-7b", llama(QWEN_2.formatted(152_064), 28, 28, 4, 3584, 18_944, false)),
          Map.entry("qwen3-0.6b", llama(QWEN_3, 28, 16, 8, 1024, 3072, true)),
          Map.entry("qwen3-8b", llama(QWEN_3, 36, 32, 8, 4096, 12_288, false)),
          Map.entry("qwen3-moe-3b", llama(QWEN_3_MOE.formatted(768), 4, 32, 4, 2048, 6144, false)),
          Map.entry(
              "qwen3-30b-a3b", llama(QWEN_3_MOE.formatted(768), 48, 32, 4, 2048, 6144, false)),
          Map.entry(
              "qwen3-235b-a22b", llama(QWEN_3_MOE.formatted(1536), 94, 64, 4, 4096, 12_288, false)),
          Map.entry("mixtral-8x7b", llama(MIXTRAL, 32, 32, 8, 4096, 14_336, false)),
          Map.entry("mistral-7b", llama(MISTRAL, 32, 32, 8, 4096, 14_336, false)),
          Map.entry("phi3-3.8b", llama(PHI_3, 32, 32, 32, 3072, 8192, false)),
          Map.entry("gemma3-270m", llama(GEMMA_3, 18, 4, 1, 640, 2048, true)),
          Map.entry("gemma3-1b", llama(GEMMA_3, 26, 4, 1, 1152, 6912, true)));

  private Presets() {}

  private static String gpt2(int layers, int heads, int width) {
    return """
        {"model_type": "gpt2", "vocab_size": 50257, "n_positions": 1024,
         "attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0,
         "n_layer": %s, "n_head": %s, "n_embd": %s}
        """
        .formatted(layers, heads, width);
  }

  private static String llama(
      String common, int layers, int heads, int keyHeads, int width, int inner, boolean tied) {
    return """
        {%s, "num_hidden_layers": %s, "num_attention_heads": %s, "num_key_value_heads": %s,
         "hidden_size": %s, "intermediate_size": %s, "tie_word_embeddings": %s}
        """
        .formatted(common, layers, heads, keyHeads, width, inner, tied);
  }
}
