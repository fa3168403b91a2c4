package io.zero4j.benchmarks.sweep;

import java.util.LinkedHashMap;
import java.util.Map;

/** The benchmarks' own jobs on random tokens, as dotted keys that the caller may change. */
public final class Jobs {
  private static final int HEAD_SIZE = 64;

  private Jobs() {}

  /** A well-known model in bf16, on sequences of 1024. */
  public static Map<String, Object> preset(String name, int batch) {
    Map<String, Object> job = training(1024, batch);
    job.put("model.preset", name);
    job.put("bf16.enabled", true);
    return job;
  }

  /** A GPT-2 of 256 tokens in fp32, none of which stays gathered. */
  public static Map<String, Object> gpt2(int width, int layers, int length, int batch) {
    Map<String, Object> job = training(length, batch);
    job.put("model.dropout", 0);
    job.put("model.config.model_type", "gpt2");
    job.put("model.config.vocab_size", 256);
    job.put("model.config.n_positions", length);
    job.put("model.config.n_embd", width);
    job.put("model.config.n_layer", layers);
    job.put("model.config.n_head", width / HEAD_SIZE);
    job.put("zero_optimization.stage3_param_persistence_threshold", 0);
    job.put("zero_optimization.stage3_max_reuse_distance", 0);
    return job;
  }

  private static Map<String, Object> training(int length, int batch) {
    Map<String, Object> job = new LinkedHashMap<>();
    job.put("data.format", "random");
    job.put("data.sequence_length", length);
    job.put("train.steps", 1);
    job.put("train_micro_batch_size_per_gpu", batch);
    job.put("optimizer.type", "AdamW");
    job.put("optimizer.params.lr", 1e-4);
    job.put("gradient_clipping", 1.0);
    job.put("zero_optimization.stage", 3);
    return job;
  }
}
