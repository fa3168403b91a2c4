package io.zero4j.runtime.host;

import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.ShortVector;
import jdk.incubator.vector.VectorOperators;
import jdk.incubator.vector.VectorShape;
import jdk.incubator.vector.VectorSpecies;

/**
 * The loops on the Vector API; what is left after the last whole vector goes to the scalar ones.
 * The API's own sums and exponentials are avoided, because their last bits change once the JIT has
 * compiled them.
 */
final class VectorLoops extends ScalarLoops {
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Integer> INTS = FLOATS.withLanes(int.class);
  private static final VectorSpecies<Short> SHORTS =
      VectorSpecies.of(short.class, VectorShape.forBitSize(FLOATS.vectorBitSize() / 2));
  private static final int LANES = FLOATS.length();

  /** Adding this leaves a small number, rounded to an integer, in the low bits of the sum. */
  private static final float ROUNDER = 0x1.8p23f;

  private static final float LOG2_E = (float) (1 / Math.log(2));

  /** The logarithm of 2 in two parts, the first so short that its multiples are exact. */
  private static final float LN2_HIGH = 355f / 512;

  private static final float LN2_LOW = (float) (Math.log(2) - LN2_HIGH);

  @Override
  float dot(float[] a, int aAt, float[] b, int bAt, int count) {
    int whole = FLOATS.loopBound(count);
    FloatVector sums = FloatVector.zero(FLOATS);
    for (int i = 0; i < whole; i += LANES) {
      sums = sums.add(load(a, aAt + i).mul(load(b, bAt + i)));
    }
    return super.sum(sums.toArray(), 0, LANES)
        + super.dot(a, aAt + whole, b, bAt + whole, count - whole);
  }

  @Override
  float sum(float[] values, int at, int count) {
    int whole = FLOATS.loopBound(count);
    FloatVector sums = FloatVector.zero(FLOATS);
    for (int i = 0; i < whole; i += LANES) {
      sums = sums.add(load(values, at + i));
    }
    return super.sum(sums.toArray(), 0, LANES) + super.sum(values, at + whole, count - whole);
  }

  @Override
  float max(float[] values, int at, int count) {
    int whole = FLOATS.loopBound(count);
    FloatVector maxima = FloatVector.broadcast(FLOATS, Float.NEGATIVE_INFINITY);
    for (int i = 0; i < whole; i += LANES) {
      maxima = maxima.max(load(values, at + i));
    }
    return Math.max(
        maxima.reduceLanes(VectorOperators.MAX), super.max(values, at + whole, count - whole));
  }

  /** Splits an exponent into n ln 2 + r, and multiplies the Taylor series of r by 2 to the n. */
  @Override
  void exp(float[] values, int at, int count, float shift) {
    int whole = FLOATS.loopBound(count);
    for (int i = at; i < at + whole; i += LANES) {
      FloatVector given = load(values, i).sub(shift);
      FloatVector x =
          given.blend(GREATEST_EXPONENT, given.compare(VectorOperators.GT, GREATEST_EXPONENT));
      FloatVector rounded = x.mul(LOG2_E).add(ROUNDER);
      FloatVector n = rounded.sub(ROUNDER);
      FloatVector r = x.sub(n.mul(LN2_HIGH)).sub(n.mul(LN2_LOW));
      FloatVector series = r.mul(1f / 5040).add(1f / 720).mul(r).add(1f / 120).mul(r).add(1f / 24);
      series = series.mul(r).add(1f / 6).mul(r).add(0.5f).mul(r).add(1).mul(r).add(1);
      IntVector power = rounded.reinterpretAsInts().add(127).lanewise(VectorOperators.LSHL, 23);
      series.mul(power.reinterpretAsFloats()).blend(0, x.lt(LEAST_EXPONENT)).intoArray(values, i);
    }
    super.exp(values, at + whole, count - whole, shift);
  }

  @Override
  void add(float[] from, int fromAt, float[] into, int intoAt, int count) {
    int whole = FLOATS.loopBound(count);
    for (int i = 0; i < whole; i += LANES) {
      load(into, intoAt + i).add(load(from, fromAt + i)).intoArray(into, intoAt + i);
    }
    super.add(from, fromAt + whole, into, intoAt + whole, count - whole);
  }

  @Override
  void widenBfloat16(MemorySegment from, long offset, float[] into, int at, int count) {
    int whole = FLOATS.loopBound(count);
    for (int i = 0; i < whole; i += LANES) {
      ShortVector.fromMemorySegment(SHORTS, from, offset + 2L * i, ByteOrder.LITTLE_ENDIAN)
          .convertShape(VectorOperators.S2I, INTS, 0)
          .reinterpretAsInts()
          .lanewise(VectorOperators.LSHL, 16)
          .reinterpretAsFloats()
          .intoArray(into, at + i);
    }
    super.widenBfloat16(from, offset + 2L * whole, into, at + whole, count - whole);
  }

  @Override
  void narrowBfloat16(MemorySegment into, long offset, float[] from, int at, int count) {
    int whole = FLOATS.loopBound(count);
    for (int i = 0; i < whole; i += LANES) {
      IntVector bits = load(from, at + i).reinterpretAsInts();
      IntVector odd = bits.lanewise(VectorOperators.LSHR, 16).and(1);
      bits.add(0x7fff)
          .add(odd)
          .lanewise(VectorOperators.LSHR, 16)
          .blend(BFLOAT16_NAN, bits.and(0x7fffffff).compare(VectorOperators.GT, 0x7f800000))
          .convertShape(VectorOperators.I2S, SHORTS, 0)
          .intoMemorySegment(into, offset + 2L * i, ByteOrder.LITTLE_ENDIAN);
    }
    super.narrowBfloat16(into, offset + 2L * whole, from, at + whole, count - whole);
  }

  private static FloatVector load(float[] values, int at) {
    return FloatVector.fromArray(FLOATS, values, at);
  }
}
