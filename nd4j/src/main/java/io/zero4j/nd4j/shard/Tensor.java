package io.zero4j.nd4j.shard;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.update.TensorRule;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import java.util.Arrays;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * A named array that lies, dense, within the vector of its {@link TensorGroup}. It is known by
 * identity.
 */
public final class Tensor {
  private final String name;
  private final long[] shape;
  private final long[] stride;
  private final char order;
  private final long offset;
  private final long elements;
  private final @Nullable TensorRule rule;

  /**
   * Describes an array with the shape and strides of {@code like}.
   *
   * @param rule null for a frozen tensor
   */
  public Tensor(String name, INDArray like, long offset, @Nullable TensorRule rule) {
    if (like.dataType() != DataType.FLOAT) {
      throw Supported.dataType(name, like.dataType());
    }
    if (like.isEmpty() || like.length() == 0) {
      throw new BadInputException(name + " has no elements, which is not supported: leave it out");
    }
    this.name = name;
    this.shape = like.shape().clone();
    this.stride = like.stride().clone();
    this.order = like.ordering();
    this.offset = offset;
    this.elements = like.length();
    this.rule = rule;
  }

  /** Describes a copy of an array that may itself be a view with gaps. */
  public static Tensor denseLike(
      String name, INDArray like, long offset, @Nullable TensorRule rule) {
    Tensor tensor = new Tensor(name, like, offset, rule);
    System.arraycopy(
        Nd4j.getStrides(tensor.shape, tensor.order), 0, tensor.stride, 0, tensor.stride.length);
    return tensor;
  }

  public String name() {
    return name;
  }

  /** Its first element's place in its block's vector. */
  public long offset() {
    return offset;
  }

  public long elements() {
    return elements;
  }

  /** Empty for a frozen tensor. */
  public Optional<TensorRule> rule() {
    return Optional.ofNullable(rule);
  }

  /** This tensor as a view of its block's vector. */
  public INDArray in(INDArray block) {
    return over(slice(block));
  }

  /** Its stretch of its block's vector. */
  public INDArray slice(INDArray block) {
    return FlatArrays.slice(block, offset, elements);
  }

  /** This tensor as a view of a vector that holds it alone. */
  public INDArray over(INDArray vector) {
    return Nd4j.create(vector.data(), shape, stride, 0, order, DataType.FLOAT);
  }

  /** Returns {@code values} in this tensor's shape; a vector may differ in its axes of size 1. */
  public INDArray shaped(INDArray values) {
    if (Arrays.equals(values.shape(), shape)) {
      return values;
    }
    if (!Arrays.equals(withoutOnes(values.shape()), withoutOnes(shape))) {
      throw new BadInputException(
          name
              + " has the shape "
              + Arrays.toString(shape)
              + ", not "
              + Arrays.toString(values.shape()));
    }
    return values.reshape(shape);
  }

  private static long[] withoutOnes(long[] sizes) {
    return Arrays.stream(sizes).filter(size -> size != 1).toArray();
  }

  /** The engine's view of it, which is row-major: a column-major tensor is its own transpose. */
  Parameter asParameter(boolean packed) {
    long[] sizes = new long[shape.length];
    Arrays.setAll(sizes, axis -> shape[order == 'f' ? shape.length - 1 - axis : axis]);
    Parameter parameter = Parameter.of(name, Initializer.constant(0), sizes);
    return offset == 0 || !packed ? parameter : parameter.packed();
  }
}
