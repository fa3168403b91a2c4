package io.zero4j.prefetch;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The communicator of one lane. NCCL fixes a budget when it makes a communicator, so trying another
 * means making this one, and all that were split from it, anew behind their users' backs.
 */
final class LaneCommunicator implements Communicator {
  private final Function<NcclSetting, Communicator> maker;
  private final List<LaneCommunicator> parts = new ArrayList<>();
  private volatile Communicator current;
  private NcclSetting setting;
  private @Nullable Buffer registered;
  private boolean pairsConnected;
  private boolean closed;

  private LaneCommunicator(Function<NcclSetting, Communicator> maker, NcclSetting setting) {
    this.maker = maker;
    this.setting = setting;
    this.current = maker.apply(setting);
  }

  /** A copy of {@code world} with resources of its own. All ranks call this together. */
  static LaneCommunicator of(Communicator world, int budget) {
    return new LaneCommunicator(
        each -> each.split(world, world.size(), 1), new NcclSetting(budget));
  }

  /**
   * Changes the setting. All ranks call this together, with no collective in flight and no graph
   * left.
   */
  void changeTo(NcclSetting changed) {
    setting = changed;
    current.close();
    current = maker.apply(changed);
    if (pairsConnected) {
      current.connectPairs();
    }
    if (registered != null) {
      current.register(registered);
    }
    parts.forEach(part -> part.changeTo(changed));
  }

  @Override
  public Group group() {
    return current.group();
  }

  /** A part keeps its lane's budget. */
  @Override
  public Communicator split(int partSize, int partStride, int maxMultiprocessors) {
    parts.add(new LaneCommunicator(each -> each.split(current, partSize, partStride), setting));
    return parts.getLast();
  }

  @Override
  public void connectPairs() {
    pairsConnected = true;
    current.connectPairs();
  }

  @Override
  public void perform(Collective collective, long nativeStream) {
    current.perform(collective, nativeStream);
  }

  @Override
  public boolean register(Buffer memory) {
    registered = memory;
    parts.forEach(part -> part.register(memory));
    return current.register(memory);
  }

  @Override
  public Map<String, String> settings() {
    return current.settings();
  }

  @Override
  public void abort(Throwable cause) {
    current.abort(cause);
  }

  @Override
  public void close() {
    if (!closed) {
      closed = true;
      parts.forEach(LaneCommunicator::close);
      current.close();
    }
  }
}
