package io.zero4j.nd4j.shard;

import java.util.HashSet;
import java.util.Set;

/**
 * Knows whether a wrapper has had its rank to itself. If not, the other ranks may be busy in
 * another wrapper when this one closes after a failure, and it must not wait for them.
 */
final class Company {
  private static final ThreadLocal<Set<Company>> OPEN = ThreadLocal.withInitial(HashSet::new);

  private boolean alone = true;

  private Company() {}

  /** Hears that this thread has made a wrapper. */
  static Company join() {
    Company newcomer = new Company();
    Set<Company> open = OPEN.get();
    open.add(newcomer);
    if (open.size() > 1) {
      open.forEach(each -> each.alone = false);
    }
    return newcomer;
  }

  /** Returns whether this is the wrapper's own thread, and no other wrapper was open beside it. */
  boolean leave() {
    return OPEN.get().remove(this) && alone;
  }
}
