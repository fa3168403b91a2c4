package io.zero4j.nd4j.samediff;

import java.util.List;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.scatter.ScatterAdd;
import org.nd4j.linalg.api.ops.impl.shape.Gather;

/**
 * ND4J's gather with the right gradient: each gathered element's is added where it came from. The
 * stock one fails, or gives row k of the table that of row k of the result.
 */
public final class DifferentiableGather extends Gather {
  /** For ND4J, which makes ops by reflection when it copies a graph. */
  public DifferentiableGather() {}

  @Override
  public List<SDVariable> doDiff(List<SDVariable> outputGradients) {
    SDVariable table = arg(0);
    SDVariable indices = arg(1);
    int axis = args().length > 2 ? arg(2).eval().getInt(0) : Math.toIntExact(iArgs()[0]);
    SDVariable slices;
    SDVariable sources;
    if (axis == 0) {
      slices = sameDiff.sizeAt(table, 0);
      sources = indices;
    } else {
      // Gathering the elements' own numbers tells where each came from.
      slices = sameDiff.size(table);
      SDVariable numbers =
          sameDiff.range(sameDiff.constant(0L), slices, sameDiff.constant(1L), DataType.INT64);
      sources = sameDiff.gather(sameDiff.reshape(numbers, sameDiff.shape(table)), indices, axis);
    }
    ScatterAdd sum =
        new ScatterAdd(
            sameDiff,
            matrix(sameDiff.zerosLike(table), slices),
            sameDiff.reshape(sources, -1),
            matrix(outputGradients.getFirst(), sameDiff.size(sources)));
    // The lock, without which threads lose updates to an index that repeats.
    sum.addBArgument(true);
    return List.of(
        sameDiff.reshape(sum.outputVariable(), sameDiff.shape(table)), sameDiff.zerosLike(indices));
  }

  private SDVariable matrix(SDVariable values, SDVariable rows) {
    return sameDiff.reshape(
        values, sameDiff.stack(0, rows.castTo(DataType.INT64), sameDiff.constant(-1L)));
  }
}
