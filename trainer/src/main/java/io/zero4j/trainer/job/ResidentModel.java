package io.zero4j.trainer.job;

import io.zero4j.graph.compile.ResidentWeights;
import io.zero4j.models.Decoding;
import io.zero4j.models.Generation;
import io.zero4j.models.LanguageModel;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Copy;
import java.util.function.ToIntFunction;

/** A model's weights and a key-value cache on one device, for generation outside a training run. */
public final class ResidentModel implements AutoCloseable {
  private final MemoryArena arena = new MemoryArena();
  private final Stream stream;
  private final ResidentWeights weights;
  private final Buffer input;
  private final Buffer inputOnHost;
  private final Buffer logitsOnHost;
  private final Decoding decoding;

  /**
   * Loads the weights onto a device, which it borrows.
   *
   * @param capacity the most tokens of a prompt and its continuation together
   * @throws BadInputException if they do not fit
   */
  public ResidentModel(LanguageModel model, DataType type, int capacity, Device device) {
    Decoding.Plan plan = model.decoding(type, capacity);
    stream = device.newStream("generation", false);
    try {
      weights =
          new ResidentWeights(model.units(), type, arena, stream::launch, stream::synchronize);
      input = arena.reserve(Category.ACTIVATIONS, DataType.INT32, plan.inputWords());
      inputOnHost =
          arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.INT32, plan.inputWords());
      logitsOnHost = arena.reserve(Placement.STAGING, Category.BUFFERS, type, model.vocabulary());
      decoding = plan.in(arena.reserve(Category.ACTIVATIONS, DataType.UINT8, plan.bytes()), input);
      if (arena.footprint().deviceBytes() > device.freeBytes()) {
        throw new BadInputException(
            "the model and its cache need %s, but only %s is free: use --dtype bf16, a lower --max-tokens or another --device"
                .formatted(arena.footprint(), Sizes.format(device.freeBytes())));
      }
      arena.commit(device);
      weights.load();
    } catch (RuntimeException failure) {
      close();
      throw failure;
    }
  }

  public Generation generation(ToIntFunction<float[]> choice) {
    return new Generation(decoding, this::logits, choice);
  }

  private float[] logits(Decoding.Piece piece) {
    piece.describe(inputOnHost);
    stream.launch(new Copy(inputOnHost, input));
    stream.launch(new Copy(piece.run(weights), logitsOnHost));
    stream.synchronize();
    float[] values = new float[Math.toIntExact(logitsOnHost.elements())];
    logitsOnHost.read(0, values, 0, values.length);
    if (!Float.isFinite(Simd.sum(values, 0, values.length))) {
      throw new RunFailedException(
          "the model's logits are not finite in "
              + logitsOnHost.type()
              + ": try --dtype fp32, and check its weights");
    }
    return values;
  }

  @Override
  public void close() {
    stream.close();
    arena.close();
  }
}
