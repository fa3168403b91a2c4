package io.zero4j.graph;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.Internal;

/** What {@link Node#forward} works with. */
public interface ForwardContext extends NodeContext {
  /** Takes a buffer that is not changed afterwards as the output. */
  @Internal
  void setOutput(Buffer buffer);
}
