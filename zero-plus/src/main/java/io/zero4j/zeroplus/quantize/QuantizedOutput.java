package io.zero4j.zeroplus.quantize;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Where quantized slices go.
 *
 * @param feedback null to forget what quantizing loses
 */
public record QuantizedOutput(QuantizedSlices messages, @Nullable ErrorFeedback feedback) {
  public QuantizedOutput {
    if (feedback != null
        && (feedback.errors().count() != messages.count()
            || feedback.errors().elements() != messages.elements()
            || feedback.errors().quantizer().blockElements()
                != messages.quantizer().blockElements())) {
      throw new IllegalArgumentException(feedback + " does not fit " + messages);
    }
  }

  void declare(Accesses accesses) {
    accesses.writes(messages.bytes());
    if (feedback != null) {
      accesses.reads(feedback.carry()).writes(feedback.errors().bytes());
    }
  }

  /**
   * Writes a tile of message number {@code index}. It may spoil {@code values}, and all of {@code
   * scratch} but its first array.
   */
  void encode(float[] values, int index, long first, Scratch scratch) {
    if (feedback == null) {
      messages.encode(values, index, first);
    } else {
      feedback.encode(values, messages, index, first, scratch);
    }
  }

  /** Launches a kernel that fills this box. It takes a source and then the box. */
  List<Launch> launch(Kernel kernel, Buffer from) {
    return messages.launch(
        kernel.with("TO_BITS", messages.quantizer().bits()).with("FEEDBACK", feedback != null),
        messages.count(),
        from,
        messages.elements(),
        messages.bytes(),
        feedback == null ? null : feedback.errors().bytes(),
        feedback == null ? null : feedback.carry(),
        feedback == null ? 0f : feedback.beta());
  }
}
