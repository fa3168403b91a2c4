package io.zero4j.graph;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.ParameterGroup;
import java.util.List;
import org.junit.jupiter.api.Test;

/** What a description is refused for, as it is written. */
class LayersTest {
  private final Layers net = Layers.seeded(1);
  private final Value x = net.input("x", 6, 8);

  private static void assertRefused(Runnable description, String... words) {
    assertThatThrownBy(description::run)
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(words);
  }

  @Test
  void aShapeErrorNamesTheLayerAndBothShapes() {
    Layers block = net.block("blocks.3");
    Value narrow = block.linear("dense", x, 4);
    assertRefused(
        () -> x.plus(narrow), "blocks.3.plus", "x [batch, 6, 8]", "blocks.3.dense [batch, 6, 4]");
    assertRefused(
        () -> block.linear("tied", narrow, net.matrix("w", 3, 8)),
        "blocks.3.tied",
        "[batch, 6, 4]",
        "w.weight[3, 8]");
    assertRefused(() -> x.concat(0, narrow), "concat", "[batch, 6, 8]", "[batch, 6, 4]");
    assertRefused(() -> x.reshape(5, -1), "reshape", "48 elements", "[5, -1]");
    assertRefused(() -> x.slice(1, 6, 3), "slice", "[batch, 6, 8]", "3 entries from 6");
    assertRefused(
        () -> block.attention(x, x, x, 0), "blocks.3.attention", "[batch, 6, 8]", "heads");
    assertRefused(
        () -> net.crossEntropy(x, net.labels("y", 10, 6)),
        "[batch, 6, 8]",
        "labels below 10",
        "[batch, 6, 10]");
  }

  @Test
  void idsNumbersAndLossesAreNotTakenForEachOther() {
    Value ids = net.ids("ids", 100, 6);
    assertRefused(() -> net.linear("dense", ids, 4), "dense", "embedding first");
    assertRefused(() -> net.embedding(x, net.table("a", 100, 8)), "ids()");
    assertRefused(
        () -> net.embedding(ids, net.table("b", 99, 8)), "ids below 100", "b.weight[99, 8]");
    Value loss = net.crossEntropy(x, net.labels("y", 8, 6));
    assertRefused(() -> loss.plus(loss), "a loss ends the graph");
    assertRefused(() -> Model.of(loss, x), "first what it predicts");
  }

  @Test
  void namesAreUniqueAndEveryLayerBearsOnTheLoss() {
    Value y = net.linear("dense", x, 8);
    net.block("a");
    assertRefused(() -> net.linear("dense", y, 8), "two parameters", "dense.weight");
    assertRefused(() -> net.in("other").block("a"), "two blocks");
    assertRefused(() -> net.input("x", 1), "two inputs");
    assertRefused(() -> y.plus(Layers.seeded(1).input("x", 6, 8)), "another model");
    net.linear("forgotten", y, 8);
    assertRefused(() -> Model.of(y, y), "forgotten.weight", "never be trained");
  }

  @Test
  void anInputThatNothingUsesIsRefused() {
    Value y = net.linear("dense", x, 8);
    net.input("mask", 6);
    assertRefused(() -> Model.of(y, y), "the input mask", "leave it out");
  }

  @Test
  void aGroupThawsNothingAndAdaptersOfFrozenLayersAreTrained() {
    Value y = net.frozen().inGroup(ParameterGroup.DEFAULT.withWeightDecay(0)).linear("a", x, 8);
    y = net.frozen().withLora(Lora.of(2, 2)).linear("b", y, 8);
    y = net.withLora(Lora.of(2, 2)).frozen().linear("c", y, 8);
    assertThat(Model.of(y, y).parameters())
        .filteredOn(each -> !each.isFrozen())
        .extracting(Parameter::name)
        .containsExactly("b.lora_A.weight", "b.lora_B.weight");
  }

  @Test
  void adaptersOnNoLayerAreRefused() {
    Layers adapting = net.withLora(Lora.of(2, 2).on("dense"::equals));
    Value y = net.linear("head", adapting.block("a").linear("dense", x, 8), 8);
    assertRefused(() -> Model.of(y, y), "LoRA is on no layer", "a.dense");
  }

  @Test
  void aWeightThatTwoBlocksShareGoesToTheRoot() {
    Parameter shared = net.matrix("shared", 8, 8);
    Value y = x;
    for (String name : List.of("a", "b")) {
      Layers block = net.block(name);
      y = block.linear("tied", block.rmsNorm("norm", y, 1e-5), shared);
    }
    assertThat(
            Model.of(y, y).units().all().stream()
                .map(unit -> unit + " " + unit.parameters() + " " + unit.backwardUses()))
        .containsExactly(
            "a [a.norm.weight[8]] 1", "root [shared.weight[8, 8]] 2", "b [b.norm.weight[8]] 1");
  }

  @Test
  void aNodeThatLeavesItsOutputUndeclaredIsNamed() {
    Node careless =
        new Node() {
          @Override
          public Shape shape(List<Shape> inputs) {
            return inputs.getFirst();
          }

          @Override
          public void forward(ForwardContext context) {
            context.launch(
                CustomOp.named("Careless")
                    .reads(context.output())
                    .writes(context.scratch(DataType.FP32, 1)));
          }

          @Override
          public void backward(BackwardContext context) {}
        };
    Value y = net.linear("dense", net.apply("mine", careless, x), 8);
    assertRefused(
        () -> new GraphRun(Model.of(y, y), false),
        "output of mine",
        "no op has written",
        "writes()");
  }
}
