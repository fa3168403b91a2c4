package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.BadInputException;

/** A folder that is no whole checkpoint that this release reads. An older one may still serve. */
public final class DamagedCheckpointException extends BadInputException {
  private static final long serialVersionUID = 1;

  DamagedCheckpointException(String message) {
    super(message);
  }
}
