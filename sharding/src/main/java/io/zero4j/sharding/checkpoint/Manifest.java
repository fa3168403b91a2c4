package io.zero4j.sharding.checkpoint;

import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.annotation.JsonSetter;
import com.fasterxml.jackson.annotation.Nulls;
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import com.fasterxml.jackson.databind.json.JsonMapper;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.optim.Adagrad;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.HostRule;
import io.zero4j.sharding.optim.Lion;
import io.zero4j.sharding.optim.Nd4jRule;
import io.zero4j.sharding.optim.Optimizer;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.store.Quantity;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * {@code manifest.json}. The names of these records' components are the format, and never change.
 *
 * @param state the caller's own
 * @param layout stands for everything that gives the carried pieces their meaning
 * @param files one for each rank that saved, in rank order
 * @param orders of the parameters whose pieces do not count in row-major order
 */
record Manifest(
    String format,
    int version,
    StepCounts progress,
    Rule optimizer,
    Map<String, String> state,
    List<Tensor> parameters,
    String layout,
    List<Part> files,
    @JsonInclude(JsonInclude.Include.NON_EMPTY) Map<String, StoredOrder> orders) {
  static final String NAME = "manifest.json";
  static final String CHECKSUM_NAME = "manifest.sha256";
  static final String FORMAT = "zero4j-checkpoint";

  /** It added {@link #orders}. A checkpoint that has none is written as version 1. */
  static final int VERSION = 2;

  static final int MOST_BYTES = 512 << 20;

  /** Starts the keys of {@link #state} that hold the SHA-256 of an attached file. */
  static final String ATTACHED = "file.";

  static final JsonMapper JSON =
      JsonMapper.builder(
              JsonFactory.builder()
                  // Whatever could be saved must be read again.
                  .streamReadConstraints(
                      StreamReadConstraints.builder()
                          .maxStringLength(MOST_BYTES)
                          .maxNameLength(MOST_BYTES)
                          .build())
                  .build())
          .propertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
          .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
          .enable(DeserializationFeature.FAIL_ON_MISSING_CREATOR_PROPERTIES)
          .defaultSetterInfo(JsonSetter.Value.construct(Nulls.FAIL, Nulls.FAIL))
          .build();

  /** What the moments mean, and how many each trainable parameter has. */
  record Rule(String name, int moments) {
    static Rule of(Optimizer optimizer) {
      UpdateRule rule = optimizer.rule();
      String name =
          switch (rule) {
            case Adam _ -> optimizer.muon().isPresent() ? "muon" : "adam";
            case Sgd _ -> "sgd";
            case Lion _ -> "lion";
            case Adagrad _ -> "adagrad";
            case Nd4jRule _, HostRule _ -> "custom";
          };
      return new Rule(name, rule.moments());
    }

    @Override
    public String toString() {
      return name + " with " + moments + " moment(s)";
    }
  }

  /** A parameter. A frozen one has no moments. */
  record Tensor(String name, List<Long> shape, boolean frozen) {
    static Tensor of(Parameter parameter) {
      return new Tensor(parameter.name(), parameter.shape(), parameter.isFrozen());
    }

    long elements() {
      return shape.stream().reduce(1L, Math::multiplyExact);
    }
  }

  /** One safetensors file. Its header and its pieces, in order, fill it. */
  record Part(String name, long bytes, int headerBytes, long headerCrc32c, List<Piece> pieces) {}

  /**
   * A range of one quantity of a parameter in fp32, or of the bytes of a carried buffer.
   *
   * @param offset of its first byte in the file
   */
  record Piece(String quantity, String name, long first, long count, long offset, long crc32c) {
    static final String WEIGHTS = "weights";
    static final String CARRIED = "carried";

    /** A reader checks whole pieces, so this bounds what it reads beyond its own ranges. */
    static final int MOST_BYTES = 16 << 20;

    static String nameOf(Quantity quantity) {
      return quantity.equals(Quantity.WEIGHTS) ? WEIGHTS : "moment" + quantity.index();
    }

    static DataType typeOf(String quantity) {
      return quantity.equals(CARRIED) ? DataType.UINT8 : DataType.FP32;
    }

    DataType type() {
      return typeOf(quantity);
    }

    long bytes() {
      return count * type().bytes();
    }

    /** Its name in its file's header. */
    String key() {
      return quantity + "/" + name + "/" + first;
    }
  }

  /** The weights and, unless frozen, each moment. */
  static List<Quantity> quantities(boolean frozen, int moments) {
    return IntStream.rangeClosed(0, frozen ? 0 : moments).mapToObj(Quantity::new).toList();
  }

  /** The content of {@link #CHECKSUM_NAME}, as {@code sha256sum} writes it. */
  static String checksumLine(byte[] manifest) {
    return sha256(manifest) + "  " + NAME + "\n";
  }

  static String sha256(byte[] bytes) {
    try {
      return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(bytes));
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK has SHA-256", e);
    }
  }
}
