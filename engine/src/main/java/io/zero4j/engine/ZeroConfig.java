package io.zero4j.engine;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.config.ConfigLayer;
import io.zero4j.config.Context;
import io.zero4j.config.Job;
import io.zero4j.config.MergedConfig;
import io.zero4j.config.Report;
import io.zero4j.config.ResolvedConfig;
import io.zero4j.config.WrapperSettings;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Internal;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/**
 * An immutable config: DeepSpeed's keys and zero4j's own, as {@code docs/config.md} lists them.
 *
 * <p>Broken syntax, unknown keys and values of the wrong type or range throw {@link
 * BadInputException} when a config is made. What depends on the ranks and the device, such as batch
 * sizes that disagree or a feature that is not supported, throws it when an engine is made.
 */
public final class ZeroConfig {
  private final MergedConfig merged;

  private ZeroConfig(List<ConfigLayer> layers) {
    this(new MergedConfig(layers));
  }

  private ZeroConfig(MergedConfig merged) {
    this.merged = merged;
  }

  /**
   * Reads JSON, Hjson or YAML files and merges them from first to last. A later value replaces an
   * earlier one, unless it is {@code "auto"}. A path in a file is relative to that file.
   */
  public static ZeroConfig load(Path... files) {
    Builder builder = builder();
    Arrays.stream(files).forEach(builder::load);
    return builder.build();
  }

  /** Parses JSON or Hjson. */
  public static ZeroConfig parse(String text) {
    return new Builder(List.of(ConfigLayer.parse(text))).build();
  }

  /** Starts from the defaults. */
  public static Builder builder() {
    return new Builder(List.of());
  }

  /** Starts from this config, which the builder's settings change as a later file would. */
  public Builder toBuilder() {
    return new Builder(merged.layers());
  }

  /** Merges without checking, so that {@link #resolve} can list every refusal at once. */
  @Internal
  public static ZeroConfig unchecked(List<ConfigLayer> layers) {
    return new ZeroConfig(layers);
  }

  /** What {@link Builder#set} is given, as {@code --set} takes it. */
  @Internal
  public static String assignment(String key, @Nullable Object value) {
    try {
      Object plain = value instanceof Path path ? path.toString() : value;
      return key
          + "="
          + (plain instanceof Number || plain instanceof Boolean
              ? plain
              : Json.MAPPER.writeValueAsString(plain));
    } catch (JsonProcessingException e) {
      throw new BadInputException(key + ": give a boolean, number, string, path, list or map", e);
    }
  }

  /** This config for a run of {@code steps}, which is what its {@code train.epochs} come to. */
  @Internal
  public ZeroConfig withCountedSteps(int steps) {
    return new ZeroConfig(new MergedConfig(merged.layers(), OptionalInt.of(steps)));
  }

  /** The sections that the trainer reads. */
  @Internal
  public Job job() {
    return merged.job();
  }

  /**
   * Settles every key.
   *
   * @throws BadInputException with every refused key, its file and its line
   */
  @Internal
  public ResolvedConfig resolve(Context context) {
    return merged.resolve(context);
  }

  /** Throws as {@link #resolve} does, but needs no count of steps. */
  @Internal
  public WrapperSettings forWrapper(Context context) {
    ZeroConfig counted = withCountedSteps(Integer.MAX_VALUE);
    counted.resolve(context);
    return WrapperSettings.of(counted.merged, context);
  }

  /** What {@link #resolve} would make of each key, refusals included. */
  @Internal
  public Report review(Context context) {
    return merged.review(context);
  }

  /** Collects settings. Those in a row count as one file, in which the last for a key wins. */
  public static final class Builder {
    private final List<ConfigLayer> layers;
    private final List<String> assignments = new ArrayList<>();

    private Builder(List<ConfigLayer> layers) {
      this.layers = new ArrayList<>(layers);
    }

    /** Merges a file over what is set so far. Its keys are checked by {@link #build}. */
    public Builder load(Path file) {
      ConfigLayer layer = ConfigLayer.read(file);
      layers.add(assigned());
      layers.add(layer);
      assignments.clear();
      return this;
    }

    /** 0 shards nothing, 1 optimizer state, 2 also gradients, 3 also weights. */
    public Builder stage(int stage) {
      return set("zero_optimization.stage", stage);
    }

    /** The type of weights and activations: FP32, BF16 or FP16. Masters stay in fp32. */
    public Builder precision(DataType type) {
      if (type != DataType.FP32 && type != DataType.BF16 && type != DataType.FP16) {
        throw new BadInputException(
            "training in " + type + " is not supported; choose fp32, bf16 or fp16");
      }
      return set("bf16.enabled", type == DataType.BF16).set("fp16.enabled", type == DataType.FP16);
    }

    /** Adam, AdamW, SGD, Lion or Adagrad. Its other params go through {@link #set}. */
    public Builder optimizer(String type, double learningRate) {
      return set("optimizer.type", type).set("optimizer.params.lr", learningRate);
    }

    /** The optimizer's weight decay. */
    public Builder weightDecay(double decay) {
      return set("optimizer.params.weight_decay", decay);
    }

    /** The micro-batches in an optimizer step. */
    public Builder accumulationSteps(int microBatches) {
      return set("gradient_accumulation_steps", microBatches);
    }

    /** The largest global gradient norm; 0 for no clipping. */
    public Builder gradientClipping(double norm) {
      return set("gradient_clipping", norm);
    }

    /** Whether communication runs behind compute. */
    public Builder overlapCommunication(boolean overlap) {
      return set("zero_optimization.overlap_comm", overlap);
    }

    /**
     * Sets any key.
     *
     * @param key dotted, as in {@code zero_optimization.reduce_bucket_size}
     * @param value a boolean, number, string or path, or a list, array or map of these; null for
     *     the default
     */
    public Builder set(String key, @Nullable Object value) {
      assignments.add(assignment(key, value));
      return this;
    }

    /**
     * Makes the config.
     *
     * @throws BadInputException with every unknown key and every wrong value
     */
    public ZeroConfig build() {
      List<ConfigLayer> all = new ArrayList<>(layers);
      all.add(assigned());
      ZeroConfig config = new ZeroConfig(all);
      config.merged.requireWellFormed();
      return config;
    }

    private ConfigLayer assigned() {
      return ConfigLayer.assign("builder", assignments);
    }
  }

  /** Holds the mapper, which is slow to load, until a value needs it. */
  private static final class Json {
    static final ObjectMapper MAPPER = new ObjectMapper();
  }
}
