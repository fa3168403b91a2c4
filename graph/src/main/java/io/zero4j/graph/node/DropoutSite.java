package io.zero4j.graph.node;

import io.zero4j.graph.NodeContext;
import io.zero4j.runtime.Buffer;
import org.jspecify.annotations.Nullable;

/**
 * One use of dropout in a model.
 *
 * @param number with the seed and a sample's place in the run, it decides the mask
 * @param part null where a rank applies all of the mask
 */
public record DropoutSite(int number, float rate, @Nullable MaskPart part) {
  /** The part of a mask that one rank of a mesh applies. */
  public interface MaskPart {
    /** Launches ops that make its keys from those of the samples. */
    Buffer keys(NodeContext context, Buffer ofSamples);

    /** Whether it is one run of each sample's mask, with one key, which tiles can cut further. */
    boolean isOneRun();
  }

  public DropoutSite(int number, float rate) {
    this(number, rate, null);
  }

  public DropoutSite within(MaskPart other) {
    return new DropoutSite(number, rate, other);
  }

  /** The keys of this rank's mask. */
  public Buffer keys(NodeContext context, Buffer ofSamples) {
    return part == null ? ofSamples : part.keys(context, ofSamples);
  }
}
