package io.zero4j.config;

import java.math.BigInteger;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Settles the three batch sizes, of which any two give the third. */
final class BatchSizeResolver {
  static final String GLOBAL = "train_batch_size";
  static final String MICRO = "train_micro_batch_size_per_gpu";
  static final String ACCUMULATION = "gradient_accumulation_steps";

  /** The order in which an earlier file's numbers give way to a later file's. */
  private static final List<String> NAMES = List.of(GLOBAL, ACCUMULATION, MICRO);

  private final Values values;
  private final int ranks;
  private final Map<String, Setting> given = new HashMap<>();

  private BatchSizeResolver(Values values, int ranks) {
    this.values = values;
    this.ranks = ranks;
  }

  /** The sizes, if the config gives them. Accumulation can be read from {@code values} anyway. */
  static Optional<BatchSizes> resolve(Values values, int dataRanks) {
    values.fill(ACCUMULATION, 1);
    if (NAMES.stream().anyMatch(values::isRefused)) {
      return Optional.empty();
    }
    BatchSizeResolver batches = new BatchSizeResolver(values, dataRanks);
    for (int layer = 0; layer < values.merged().layers().size(); layer++) {
      batches.merge(layer);
    }
    return batches.settle();
  }

  private void merge(int layer) {
    boolean changed = false;
    for (Setting setting : values.merged().history()) {
      if (setting.layer() == layer && NAMES.contains(setting.name()) && !setting.isAuto()) {
        given.remove(setting.name());
        if (ValueType.COUNT.accepts().test(setting.value()) && !isTakenBack(setting.name())) {
          given.put(setting.name(), setting);
          changed = true;
        }
      }
    }
    for (String name : NAMES) {
      Setting setting = given.get(name);
      if (changed && !agree() && setting != null && setting.layer() < layer) {
        given.remove(name);
      }
    }
  }

  /** A size that a later file sets to null must not have pushed out an earlier one. */
  private boolean isTakenBack(String name) {
    Setting last = values.merged().settings().get(name);
    return last != null && last.isNull();
  }

  private Optional<BatchSizes> settle() {
    for (String name : NAMES) {
      if (values.has(name) && !given.containsKey(name)) {
        values.ignore(name, "it gives way to the batch sizes of a later file");
      }
    }
    if (!given.containsKey(GLOBAL) && !given.containsKey(MICRO)) {
      values.missing(MICRO, "set it or " + GLOBAL);
      return Optional.empty();
    }
    if (!agree()) {
      values.refuse(GLOBAL, contradiction());
      return Optional.empty();
    }
    if (product().bitLength() >= Integer.SIZE) {
      values.refuse(
          MICRO, factors() + " = " + product() + " samples in a step, above 2^31-1; lower it");
      return Optional.empty();
    }
    int global = given.containsKey(GLOBAL) ? size(GLOBAL) : product().intValue();
    int micro = given.containsKey(MICRO) ? size(MICRO) : global / ranks / size(ACCUMULATION);
    BatchSizes batch = new BatchSizes(global, micro, global / ranks / micro);
    record(batch);
    return Optional.of(batch);
  }

  private void record(BatchSizes batch) {
    values.fill(GLOBAL, batch.global());
    values.fill(MICRO, batch.micro());
    values.fill(ACCUMULATION, batch.accumulation());
    values.note(
        "Batch: global %s = micro-batch %s x accumulation %s x %s"
            .formatted(batch.global(), batch.micro(), batch.accumulation(), ranksInWords()));
    if (values.context().use() == Context.Use.LIBRARY
        && !(given.containsKey(GLOBAL) && given.containsKey(MICRO))) {
      List.of(GLOBAL, MICRO)
          .forEach(name -> values.ignore(name, "the caller's batches have their own size"));
    }
  }

  private boolean agree() {
    if (!given.containsKey(GLOBAL)) {
      return true;
    }
    BigInteger global = BigInteger.valueOf(size(GLOBAL));
    return given.size() == NAMES.size()
        ? global.equals(product())
        : global.mod(product()).signum() == 0;
  }

  private String contradiction() {
    boolean all = given.size() == NAMES.size();
    return "%s is not %s%s%s; %s"
        .formatted(
            size(GLOBAL),
            all ? "" : "a multiple of ",
            factors(),
            given.size() > 1 ? " = " + product() : "",
            all ? "give only two of the three sizes" : "change a size or the number of ranks");
  }

  private String factors() {
    StringBuilder text = new StringBuilder();
    for (String name : List.of(MICRO, ACCUMULATION)) {
      if (given.containsKey(name)) {
        text.append(name).append(' ').append(size(name)).append(" x ");
      }
    }
    return text + ranksInWords();
  }

  private String ranksInWords() {
    return ranks
        + (ranks < values.context().ranks() ? " data-parallel" : "")
        + (ranks == 1 ? " rank" : " ranks");
  }

  /** Of the factors that are given, and the ranks. */
  private BigInteger product() {
    return BigInteger.valueOf((long) size(MICRO) * size(ACCUMULATION))
        .multiply(BigInteger.valueOf(ranks));
  }

  private int size(String name) {
    Setting setting = given.get(name);
    return setting == null ? 1 : setting.value().asInt();
  }
}
