package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.prefetch.SmBudget;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.NcclFeature;
import io.zero4j.runtime.comm.Transfer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.IntPredicate;

/** Resolves the SM budget, and {@code runtime.nccl} into NCCL's variables and features. */
final class Nccl {
  static final String BUDGET = "runtime.sm_budget";
  static final String ALGORITHM = "runtime.nccl.algorithm";
  static final String MIN_CHANNELS = "runtime.nccl.min_channels";
  static final String MAX_CHANNELS = "runtime.nccl.max_channels";

  private static final String CTA_POLICY = "runtime.nccl.cta_policy";
  private static final String SYMMETRIC = "runtime.nccl.symmetric_memory";
  private static final String NVLS = "runtime.nccl.nvls";
  private static final String COLLNET = "runtime.nccl.collnet";

  /** The keys of {@link NcclFeature}. */
  static final List<Key> FEATURE_KEYS =
      List.of(
          Key.applied(
              CTA_POLICY,
              ValueType.oneOf("default", "efficiency", "zero"),
              "NCCL's CTAPolicy: efficiency prefers algorithms with few SMs; zero gathers on the copy engines"),
          Key.applied(
              SYMMETRIC, ValueType.FLAG, "Registers buffers as symmetric windows, within a node"),
          Key.applied(
              NVLS,
              ValueType.FLAG,
              "NCCL_NVLS_ENABLE: true insists on NVLink SHARP, false frees its memory. By default NCCL chooses"),
          Key.applied(
              COLLNET, ValueType.FLAG, "Sums in the network's switches, with a SHARP plug-in"));

  /** The collectives whose algorithm can be chosen. */
  static final List<Transfer.Kind> WITH_ALGORITHMS =
      Arrays.stream(Transfer.Kind.values())
          .filter(kind -> kind != Transfer.Kind.ALL_TO_ALL)
          .toList();

  private Nccl() {}

  /** The algorithms that NCCL has for a collective. With another one, its first call fails. */
  static ValueType algorithms(Transfer.Kind collective) {
    return switch (collective) {
      case ALL_GATHER, REDUCE_SCATTER -> ValueType.oneOf("Ring", "CollnetDirect", "NVLS", "PAT");
      case ALL_REDUCE ->
          ValueType.oneOf("Ring", "Tree", "CollnetChain", "CollnetDirect", "NVLS", "NVLSTree");
      case BROADCAST -> ValueType.oneOf("Ring");
      case ALL_TO_ALL ->
          throw new IllegalArgumentException("NCCL sends an all-to-all pair by pair");
    };
  }

  static SmBudget budget(Values values) {
    String gather = BUDGET + ".gather";
    String reduce = BUDGET + ".reduce";
    boolean perRole = values.has(gather) || values.has(reduce);
    if (values.isAuto(BUDGET) && !perRole) {
      values.fill(BUDGET, "auto");
      return new SmBudget.Auto();
    }
    if (values.isAuto(BUDGET) || (values.has(gather) && values.has(reduce))) {
      values.ignore(BUDGET, "the budgets for each role take its place");
    }
    for (String role : List.of(gather, reduce)) {
      if (values.isAuto(role)) {
        values.refuse(role, "only the whole budget can be \"auto\"; give a number");
      }
    }
    int both = values.countIfAny(BUDGET).orElse(Communicator.NO_BUDGET);
    return new SmBudget.Fixed(
        values.countIfAny(gather).orElse(both), values.countIfAny(reduce).orElse(both));
  }

  static Map<String, String> environment(Values values, SmBudget budget) {
    checkChannels(values, budget);
    Map<String, String> variables = new TreeMap<>();
    variables.put("NCCL_ALGO", algorithm(values));
    variables.put("NCCL_PROTO", values.get("runtime.nccl.protocol").asText());
    variables.put("NCCL_MIN_NCHANNELS", values.get(MIN_CHANNELS).asText());
    variables.put("NCCL_MAX_NCHANNELS", values.get(MAX_CHANNELS).asText());
    variables.put("NCCL_SOCKET_IFNAME", values.get("runtime.nccl.interface").asText());
    // The variable overrides every communicator of the process: not for two roles, nor for a guest.
    if (!values.context().isLibrary()
        && budget instanceof SmBudget.Fixed(int gather, int reduce)
        && gather == reduce
        && gather != Communicator.NO_BUDGET) {
      variables.put("NCCL_MAX_CTAS", Integer.toString(gather));
    }
    variables.values().removeIf(String::isEmpty);
    return Collections.unmodifiableMap(variables);
  }

  /** The features that the config switches on or off. A budget of "auto" may try the others. */
  static Map<NcclFeature, Boolean> features(Values values) {
    Map<NcclFeature, Boolean> chosen = new EnumMap<>(NcclFeature.class);
    String policy = values.word(CTA_POLICY);
    if (!policy.isEmpty()) {
      chosen.put(NcclFeature.CTA_EFFICIENCY, policy.equals("efficiency"));
      chosen.put(NcclFeature.CTA_ZERO, policy.equals("zero"));
    }
    Map.of(
            SYMMETRIC,
            NcclFeature.SYMMETRIC_MEMORY,
            NVLS,
            NcclFeature.NVLS,
            COLLNET,
            NcclFeature.COLLNET)
        .forEach(
            (key, feature) -> {
              if (values.has(key)) {
                chosen.put(feature, values.flag(key));
              }
            });
    if (policy.equals("zero")
        && Boolean.FALSE.equals(chosen.putIfAbsent(NcclFeature.SYMMETRIC_MEMORY, true))) {
      values.refuse(
          SYMMETRIC, CTA_POLICY + " \"zero\" works only on symmetric memory; leave it out");
    }
    if (policy.equals("efficiency") && !chosen.getOrDefault(NcclFeature.NVLS, true)) {
      values.refuse(
          NVLS, CTA_POLICY + " \"efficiency\" saves SMs only through NVLS; leave one out");
    }
    return Collections.unmodifiableMap(chosen);
  }

  private static String algorithm(Values values) {
    List<String> choices = new ArrayList<>();
    for (Transfer.Kind collective : WITH_ALGORITHMS) {
      String own = ALGORITHM + "." + collective;
      JsonNode choice = values.get(values.has(own) ? own : ALGORITHM);
      if (algorithms(collective).accepts().test(choice)) {
        choices.add(
            collective.toString().replace("_", "")
                + ":"
                + choice.asText().toLowerCase(Locale.ROOT));
      }
    }
    return String.join(";", choices);
  }

  /** NCCL raises the channels to the minimum last, over any limit. */
  private static void checkChannels(Values values, SmBudget budget) {
    int least = values.countIfAny(MIN_CHANNELS).orElse(1);
    IntPredicate isBroken = limit -> limit != Communicator.NO_BUDGET && limit < least;
    boolean breaksBudget =
        budget instanceof SmBudget.Fixed(int gather, int reduce)
            ? isBroken.test(gather) || isBroken.test(reduce)
            : least > 1;
    if (breaksBudget) {
      values.refuse(
          MIN_CHANNELS, "each channel takes an SM, so it would override " + BUDGET + "; lower it");
    } else if (least > values.countIfAny(MAX_CHANNELS).orElse(least)) {
      values.refuse(MIN_CHANNELS, "it is above " + MAX_CHANNELS + "; lower it");
    }
  }
}
