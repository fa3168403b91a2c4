package io.zero4j.trainer.job;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.memory.Footprint;
import io.zero4j.runtime.memory.Sizes;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.IntStream;

/** Refuses a job that is too large, with settings under which a dry run shows that it fits. */
public final class MemoryCheck {
  private static final String ZERO = "zero_optimization.";
  private static final int MOST_GPUS_SUGGESTED = 64;

  private final TrainingJob job;
  private final long freeBytes;
  private final long freeHostBytes;
  private final int sharers;
  private final int ranksOnNode;

  private MemoryCheck(
      TrainingJob job, long freeBytes, int sharers, long freeHostBytes, int ranksOnNode) {
    this.job = job;
    this.freeBytes = freeBytes;
    this.freeHostBytes = freeHostBytes;
    this.sharers = sharers;
    this.ranksOnNode = ranksOnNode;
  }

  /**
   * Returns if {@code sharers} ranks of the job fit together in {@code freeBytes}.
   *
   * @throws BadInputException if they do not, with the numbers and the cures
   */
  public static void require(TrainingJob job, long freeBytes, int sharers) {
    require(job, freeBytes, sharers, HostMemory.freeBytes(), sharers);
  }

  /** The same where a node's GPU ranks have {@code freeHostBytes} between them to offload to. */
  public static void require(
      TrainingJob job, long freeBytes, int sharers, long freeHostBytes, int ranksOnNode) {
    MemoryCheck fit =
        new MemoryCheck(
            ActivationSavings.leanest(job), freeBytes, sharers, freeHostBytes, ranksOnNode);
    Footprint footprint = DryRun.of(fit.job).footprint();
    if (!fit.fits(footprint, job.ranks())) {
      throw new BadInputException(
          fit.shortfall(footprint) + "\n" + fit.advice() + fit.smallerState());
    }
  }

  private boolean fits(Footprint footprint, int ranks) {
    return bytes(footprint) <= freeBytes / sharers && fitsHost(footprint, ranks);
  }

  /** More ranks than the job has are taken to be on the same nodes. */
  private boolean fitsHost(Footprint footprint, int ranks) {
    long onNode = (long) ranksOnNode * ranks / job.ranks();
    return !job.context().gpu() || footprint.hostBytes() <= freeHostBytes / onNode;
  }

  /** On the CPU, staging and offloaded memory come from the same place as the rest. */
  private long bytes(Footprint footprint) {
    return job.context().gpu() ? footprint.deviceBytes() : footprint.takenFromHost(false);
  }

  private String shortfall(Footprint footprint) {
    if (!fitsHost(footprint, job.ranks())) {
      return "the job does not fit: this node's %d rank(s) offload %s to the host's memory, of which only %s is free."
          .formatted(
              ranksOnNode,
              Sizes.exact(footprint.hostBytes() * ranksOnNode),
              Sizes.exact(freeHostBytes));
    }
    String offloaded =
        job.context().gpu() || footprint.hostBytes() == 0
            ? ""
            : " and offloads " + Sizes.format(footprint.hostBytes());
    String place = job.context().gpu() ? "GPU" : "host";
    String shared = sharers == 1 ? "" : ", for all " + sharers + " ranks";
    return "the job does not fit: each rank needs %s, but only %s of the %s's memory is free%s."
        .formatted(footprint + offloaded, Sizes.format(freeBytes), place, shared);
  }

  private String advice() {
    List<Map<String, Object>> remedies = remedies();
    List<String> alone = new ArrayList<>();
    remedies.forEach(remedy -> tried(remedy, job.ranks()).ifPresent(alone::add));
    withOffloading(Map.of()).ifPresent(alone::add);
    ActivationSavings.baseInFp8(job)
        .flatMap(fp8 -> tried(fp8, job.ranks()))
        .ifPresent(cure -> alone.add(cure + ", which " + SmallerState.CAVEAT));
    if (!alone.isEmpty()) {
      return "It fits with any one of these:\n  " + String.join("\n  ", alone);
    }
    Map<String, Object> combined = new TreeMap<>();
    for (Map<String, Object> remedy : remedies) {
      combined.putAll(remedy);
      Optional<String> cure = tried(combined, job.ranks());
      if (cure.isPresent()) {
        return "It fits with:\n  " + cure.get();
      }
    }
    return withOffloading(combined)
        .map(cure -> "It fits with:\n  " + cure)
        .or(
            () ->
                onMoreGpus(combined)
                    .map(
                        cure ->
                            "No setting makes it fit here. On more GPUs it fits with:\n  " + cure))
        .orElse(
            "No stage, precision, recomputation, offloading or batch size makes it fit here: use a smaller model, or a machine with more memory.");
  }

  /** Those that cost the least speed and change the result least come first. */
  private List<Map<String, Object>> remedies() {
    List<Map<String, Object>> remedies = new ArrayList<>();
    if (job.ranks() > 1) {
      IntStream.rangeClosed(job.stage() + 1, 3)
          .forEach(stage -> remedies.add(Map.of(ZERO + "stage", stage)));
      remedies.add(keepingLeast());
    }
    if (ActivationSavings.canRecomputeMore(job)) {
      remedies.add(Map.of("model.recompute", true));
    }
    smallerMicroBatch().ifPresent(remedies::add);
    remedies.addAll(ActivationSavings.beyondRecomputing(job));
    if (job.type() == DataType.FP32) {
      remedies.add(Map.of("bf16.enabled", true));
    }

    return remedies;
  }

  /** The kinds of smaller state with which it fits: by themselves, or else with all remedies. */
  private String smallerState() {
    List<Map<String, Object>> choices = SmallerState.choices(job);
    List<String> cures =
        choices.stream().flatMap(choice -> tried(choice, job.ranks()).stream()).toList();
    if (cures.isEmpty() && !choices.isEmpty()) {
      Map<String, Object> combined = new TreeMap<>();
      remedies().forEach(combined::putAll);
      combined.putAll(choices.getLast());
      cures = tried(combined, job.ranks()).stream().toList();
    }
    return cures.isEmpty()
        ? ""
        : "\nWith smaller optimizer state it fits with:\n  " + String.join("\n  ", cures);
  }

  /** The least offloading that makes it fit, on top of other remedies. */
  private Optional<String> withOffloading(Map<String, Object> remedies) {
    List<Map<String, Object>> choices = new ArrayList<>();
    // On the CPU, the host's memory is the one that is short.
    if (job.context().gpu()) {
      IntStream.rangeClosed(1, 10)
          .forEach(tenths -> choices.add(offloaded(remedies, "cpu", tenths / 10.0, false)));
      choices.add(offloaded(remedies, "cpu", 1, true));
    }
    choices.add(offloaded(remedies, "nvme", 1, false));
    choices.add(offloaded(remedies, "nvme", 1, true));
    return choices.stream().flatMap(choice -> tried(choice, job.ranks()).stream()).findFirst();
  }

  private Map<String, Object> offloaded(
      Map<String, Object> remedies, String device, double ratio, boolean weightsToo) {
    Map<String, Object> settings = new TreeMap<>(remedies);
    // Gradients leave the device only from stage 2.
    int stage = weightsToo ? 3 : 2;
    if ((int) settings.getOrDefault(ZERO + "stage", job.stage()) < stage) {
      settings.put(ZERO + "stage", stage);
    }
    if (ratio != job.resolved().offload().ratio()) {
      settings.put(ZERO + "offload_optimizer.ratio", ratio);
    }
    for (String section : weightsToo ? List.of("optimizer", "param") : List.of("optimizer")) {
      settings.put(ZERO + "offload_" + section + ".device", device);
      if (device.equals("nvme")) {
        settings.put(ZERO + "offload_" + section + ".nvme_path", "FOLDER");
      }
    }
    if (weightsToo && device.equals("nvme")) {
      settings.put(ZERO + "offload_param.max_in_cpu", 0);
    }
    return settings;
  }

  private static Map<String, Object> keepingLeast() {
    return Map.of(
        ZERO + "stage", 3,
        ZERO + "stage3_max_reuse_distance", 0,
        ZERO + "stage3_prefetch_bucket_size", 1,
        ZERO + "reduce_bucket_size", 0);
  }

  /** The largest that fits by itself, or else the smallest. The global batch stays. */
  private Optional<Map<String, Object>> smallerMicroBatch() {
    int rows = job.batch().micro() * job.batch().accumulation();
    Map<String, Object> remedy = null;
    for (int micro = job.batch().micro() / 2; micro >= 1; micro /= 2) {
      while (rows % micro != 0) {
        micro--;
      }
      remedy =
          Map.of(
              "train_micro_batch_size_per_gpu", micro, "gradient_accumulation_steps", rows / micro);
      if (tried(remedy, job.ranks()).isPresent()) {
        break;
      }
    }
    return Optional.ofNullable(remedy);
  }

  /** More CPU ranks would only divide the same memory. */
  private Optional<String> onMoreGpus(Map<String, Object> remedies) {
    Map<String, Object> settings = new TreeMap<>(remedies);
    settings.putAll(keepingLeast());
    settings.put("train_micro_batch_size_per_gpu", 1);
    Optional<String> cure = Optional.empty();
    for (int ranks = 2 * job.ranks();
        job.context().gpu() && cure.isEmpty() && ranks <= MOST_GPUS_SUGGESTED;
        ranks *= 2) {
      cure = tried(settings, ranks);
    }
    return cure;
  }

  /** The options that make these changes, if the job then fits. */
  private Optional<String> tried(Map<String, Object> settings, int ranks) {
    Footprint footprint;
    try {
      footprint = DryRun.of(job.with(settings, ranks)).footprint();
    } catch (BadInputException conflict) {
      return Optional.empty();
    }
    if (!fits(footprint, ranks)) {
      return Optional.empty();
    }
    StringBuilder options = new StringBuilder(ranks == job.ranks() ? "" : "--ranks " + ranks + " ");
    new TreeMap<>(settings)
        .forEach((key, value) -> options.append("--set " + key + "=" + value + " "));
    String caveat = SmallerState.changeArithmetic(settings) ? ", which " + SmallerState.CAVEAT : "";
    return Optional.of(options + " (" + Sizes.format(bytes(footprint)) + " a rank)" + caveat);
  }
}
