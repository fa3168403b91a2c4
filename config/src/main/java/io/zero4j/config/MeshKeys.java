package io.zero4j.config;

import io.zero4j.sharding.mesh.Mesh;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** DeepSpeed's keys for tensor, sequence and expert parallelism, and how they resolve. */
final class MeshKeys {
  static final String TENSOR = "tensor_parallel.autotp_size";
  private static final String SEQUENCE = "sequence_parallel_size";
  private static final String EXPERTS_ON = "expert_parallel.enabled";
  private static final String EXPERT = "expert_parallel.autoep_size";
  private static final String ALL_KNOWN = "zero4j knows its models' layers, and how to split them";

  private MeshKeys() {}

  static List<Key> keys() {
    ValueType size = ValueType.whole(0, Integer.MAX_VALUE);
    return List.of(
        Key.applied(
                TENSOR,
                size,
                "Tensor parallelism: this many ranks of a node split each layer's weights, and take the same samples; 0 or 1 is off")
            .orElse("1"),
        Key.applied(
                SEQUENCE,
                size,
                "Sequence parallelism: this many ranks split each sequence, and its heads in attention; 0 or 1 is off")
            .orElse("1"),
        Key.applied(EXPERTS_ON, ValueType.FLAG, "Expert parallelism").orElse("false"),
        Key.applied(
                EXPERT, size, "Each group of this many data or sequence ranks divides the experts")
            .orElse("1")
            .only(KeyCondition.on(EXPERTS_ON)),
        Key.unsupported(
            "tensor_parallel.tp.tp_size",
            ValueType.SIZE,
            "tensor parallelism under this key, in place of autotp_size,",
            value -> value.asLong() > 1),
        Key.ignored("tensor_parallel.*", ValueType.ANY, ALL_KNOWN),
        Key.ignored("expert_parallel.preset_model", ValueType.ANY, ALL_KNOWN),
        Key.ignored("expert_parallel.use_grouped_mm", ValueType.FLAG, "experts always run grouped"),
        Key.unsupported(
            "expert_parallel.*",
            ValueType.ANY,
            "routing other than as the model's config.json says"));
  }

  /** A size that is refused reads as 1 from then on. */
  static Mesh resolve(Values values) {
    int ranks = values.context().ranks();
    int tensor = divisor(values, TENSOR, ranks, "");
    String left = tensor > 1 ? " that " + TENSOR + " leaves" : "";
    int sequence = divisor(values, SEQUENCE, ranks / tensor, left);
    int expert = divisor(values, EXPERT, ranks / tensor, left);
    if (expert == 1 && values.flag(EXPERTS_ON) && !values.isRefused(EXPERT)) {
      values.ignore(EXPERTS_ON, EXPERT + " is 1, so one rank has all experts");
    }
    Mesh mesh = new Mesh(ranks / tensor / sequence, sequence, tensor, expert);
    if (!mesh.isPlain()) {
      values.note("Mesh: " + mesh);
      requireCompatible(values, mesh);
    }
    return mesh;
  }

  private static int divisor(Values values, String key, int ranks, String which) {
    int size = Math.max(1, values.count(key));
    if (size > 1 && values.context().isLibrary()) {
      values.refuse(
          key, "a split is not supported in the Java API, only for a job's model; remove it");
    } else if (ranks % size != 0) {
      values.refuse(
          key,
          "%d does not divide the %d rank(s)%s; change the number of ranks, or choose from %s"
              .formatted(
                  size,
                  ranks,
                  which,
                  IntStream.rangeClosed(1, ranks)
                      .filter(other -> ranks % other == 0)
                      .mapToObj(Integer::toString)
                      .collect(Collectors.joining(", "))));
    }
    return values.isRefused(key) ? 1 : size;
  }

  private static void requireCompatible(Values values, Mesh mesh) {
    int parts = mesh.expertAxis().size();
    for (String group : List.of(ZeroPlus.SHARD_GROUP, ZeroPlus.SECONDARY)) {
      int size = values.count(group);
      if (size >= (group.equals(ZeroPlus.SECONDARY) ? 2 : 1) && size % parts != 0) {
        values.refuse(
            group,
            "%d ranks would not hold all %d parts that the mesh divides weights into; use a multiple of %d"
                .formatted(size, parts, parts));
      }
    }
    if (mesh.tensor() > 1 && values.word("optimizer.type").equals("muon")) {
      values.refuse(
          TENSOR,
          "Muon needs whole matrices, which a tensor split cuts; set this to 1, or optimizer.type to AdamW");
    }
  }
}
