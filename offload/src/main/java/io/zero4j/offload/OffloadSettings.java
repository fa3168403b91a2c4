package io.zero4j.offload;

import io.zero4j.offload.disk.DiskSettings;
import io.zero4j.sharding.schedule.Lane;
import java.nio.file.Path;
import java.util.EnumSet;
import java.util.List;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.Set;

/**
 * Everything that decides where state lives and where it is updated. None of it changes a result by
 * more than rounding.
 *
 * @param optimizer for masters, moments and, from stage 2, gradients
 * @param ratio the share of the trainable elements that {@code optimizer} applies to
 * @param gradientRatio the share of those whose gradients leave the device too. Empty if the config
 *     does not say, which is as 1
 * @param hostShare the share of each offloaded shard that the host updates; the rest passes through
 *     the device. Empty to go by the rank's cores
 * @param weights for the weights of stage 3
 * @param weightsInHost how many elements of weights that are bound for disk stay in host memory
 * @param tileElements the most that move at a time; 0 for no limit of the user's
 * @param tilesInFlight how many tiles the buffers hold
 * @param coreShare the share of a node's cores that its ranks divide among their host updates
 */
public record OffloadSettings(
    Target optimizer,
    double ratio,
    OptionalDouble gradientRatio,
    OptionalDouble hostShare,
    Target weights,
    long weightsInHost,
    long tileElements,
    int tilesInFlight,
    double coreShare,
    DiskSettings disk) {

  /**
   * Where one kind of state goes.
   *
   * @param pinned whether what is in host memory is pinned
   * @param folder for a swap file; empty for host memory
   */
  public record Target(boolean offloaded, boolean pinned, Optional<Path> folder) {
    public static final Target NONE = new Target(false, true, Optional.empty());
    public static final Target HOST = new Target(true, true, Optional.empty());

    public static Target disk(Path folder) {
      return new Target(true, true, Optional.of(folder));
    }

    /** The same, kept off the disk. */
    Target inMemory() {
      return new Target(offloaded, pinned, Optional.empty());
    }

    Tier tier() {
      if (!offloaded) {
        return Tier.DEVICE;
      }
      return folder.isPresent() ? Tier.DISK : pinned ? Tier.PINNED : Tier.PAGEABLE;
    }

    /** Leaves out the folder, which may differ from node to node. */
    @Override
    public String toString() {
      return tier().toString();
    }
  }

  public boolean isOn() {
    return movesOptimizer() || weights.offloaded();
  }

  boolean movesOptimizer() {
    return optimizer.offloaded() && ratio > 0;
  }

  /** The lanes that the store issues on, beside those of every engine. */
  public Set<Lane> lanes() {
    Set<Lane> lanes = EnumSet.noneOf(Lane.class);
    if (isOn()) {
      lanes.addAll(List.of(Lane.COPY_OUT, Lane.HOST));
    }
    if (optimizer.tier() == Tier.DISK || weights.tier() == Tier.DISK) {
      lanes.addAll(List.of(Lane.DISK_READ, Lane.DISK_WRITE));
    }
    return lanes;
  }
}
