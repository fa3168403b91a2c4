package io.zero4j.engine;

import io.zero4j.engine.config.Context;
import io.zero4j.engine.config.Resolved;
import io.zero4j.prefetch.PrefetchSettings;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Site;
import org.slf4j.LoggerFactory;

/** One of the ranks of a job, with its device. It belongs to the thread that it was given to. */
public final class Rank {
  private final Site site;

  @Internal
  public Rank(Site site) {
    this.site = site;
  }

  /** This rank's number, from 0. */
  public int index() {
    return site.world().rank();
  }

  /** How many ranks the job has. */
  public int count() {
    return site.world().size();
  }

  /**
   * Resolves a config for this rank and a caller that brings its own model and batches, and logs
   * its warnings once.
   */
  @Internal
  public Resolved resolve(ZeroConfig config) {
    Resolved resolved =
        config.resolve(Context.library(count(), site.device().kind() == Device.Kind.CUDA));
    if (resolved.prefetch().graphs() == PrefetchSettings.Graphs.ON) {
      throw new BadInputException(
          "runtime.graphs is true, but leases in a loop of your own cannot be captured: set it to \"auto\" or false");
    }
    if (index() == 0) {
      resolved.report().warnings().forEach(LoggerFactory.getLogger(Rank.class)::warn);
    }
    return resolved;
  }

  @Internal
  public Site site() {
    return site;
  }

  @Override
  public String toString() {
    return "rank " + index() + " of " + count();
  }
}
