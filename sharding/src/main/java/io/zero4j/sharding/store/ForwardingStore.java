package io.zero4j.sharding.store;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.UpdateInputs;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A store that changes some shards of another, and leaves the rest to it. */
public abstract class ForwardingStore implements Store {
  private final Store inner;

  protected ForwardingStore(Store inner) {
    this.inner = inner;
  }

  @Override
  public Shard frozen(Segment segment, @Nullable Buffer weightsHome) {
    return inner.frozen(segment, weightsHome);
  }

  @Override
  public TrainedShard trainable(
      Segment segment, @Nullable Buffer weightsHome, @Nullable Buffer gradientsHome) {
    return inner.trainable(segment, weightsHome, gradientsHome);
  }

  @Override
  public boolean movesGradients() {
    return inner.movesGradients();
  }

  @Override
  public void open() {
    inner.open();
  }

  @Override
  public void decided(UpdateInputs inputs) {
    inner.decided(inputs);
  }

  @Override
  public List<String> notes() {
    return inner.notes();
  }

  @Override
  public void close() {
    inner.close();
  }
}
