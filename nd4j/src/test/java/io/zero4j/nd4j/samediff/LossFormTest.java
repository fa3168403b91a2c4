package io.zero4j.nd4j.samediff;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.nd4j.Averaging;
import java.util.function.BinaryOperator;
import org.junit.jupiter.api.Test;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.factory.Nd4j;

class LossFormTest {
  private static SameDiff graph(BinaryOperator<SDVariable> loss) {
    SameDiff sd = SameDiff.create();
    SDVariable x = sd.placeHolder("x", DataType.FLOAT, -1, 3);
    sd.setLossVariables(loss.apply(x, sd.var("w", Nd4j.ones(3, 3))));
    return sd;
  }

  @Test
  void theReductionOverRowsDecides() {
    assertThat(LossForm.of(graph((x, w) -> x.mmul(w).sum(1).mean()))).contains(Averaging.ROWS);
    assertThat(LossForm.of(graph((x, w) -> x.mmul(w).sum(0).mean()))).contains(Averaging.NONE);
  }

  @Test
  void rowsOnAnotherAxisAreNotGuessed() {
    BinaryOperator<SDVariable> columns = (x, w) -> w.mmul(x.getSameDiff().transpose(x));
    assertThat(LossForm.of(graph((x, w) -> columns.apply(x, w).sum(0).mean()))).isEmpty();
    assertThat(LossForm.of(graph((x, w) -> columns.apply(x, w).mean(1).sum()))).isEmpty();
    assertThat(LossForm.of(graph((x, w) -> columns.apply(x, w).mean()))).contains(Averaging.ROWS);
  }
}
