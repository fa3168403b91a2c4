package org.example.layers;

import io.zero4j.engine.ModelTrainer;
import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.graph.Dataset;
import io.zero4j.graph.Example;
import io.zero4j.graph.Layers;
import io.zero4j.graph.Model;
import io.zero4j.graph.Value;

/** An MLP from layers, with an activation of its own, that tells two interleaved spirals apart. */
public final class Mlp {
  private static final String CONFIG =
      """
      {"train_batch_size": 64, "zero_optimization": {"stage": 2},
       "optimizer": {"type": "AdamW", "params": {"lr": 0.01}}}
      """;

  private Mlp() {}

  static Model model() {
    Layers net = Layers.seeded(1);
    Value x = net.input("point", 2);
    for (int i = 0; i < 3; i++) {
      Layers block = net.block("hidden." + i);
      x = block.apply("activation", new LeakyRelu(0.1f), block.linear("dense", x, 32));
    }
    Value logits = net.linear("classifier", x, 2);
    return Model.of(logits, net.crossEntropy(logits, net.labels("spiral", 2)));
  }

  static Dataset spirals(int size) {
    return Dataset.of(
        size,
        index -> {
          int spiral = (int) (index % 2);
          double radius = 0.2 + 2.0 * (double) index / size;
          double angle = 3 * radius + Math.PI * spiral;
          return Example.of(
                  "point", (float) (radius * Math.cos(angle)), (float) (radius * Math.sin(angle)))
              .with("spiral", spiral);
        });
  }

  /** Trains, and returns the loss on other points. */
  public static double train(Rank rank) {
    try (ModelTrainer trainer =
        Zero.trainer(model(), spirals(640), ZeroConfig.parse(CONFIG), rank)) {
      while (trainer.epochs() < 15) {
        trainer.step();
      }
      return trainer.evaluate(spirals(101));
    }
  }

  /** Runs on a GPU if there is one, and as one of several ranks under a launcher. */
  public static void main(String[] arguments) {
    try (Rank rank = Zero.join()) {
      double loss = train(rank);
      if (rank.index() == 0) {
        System.out.println(Zero.plan(model(), ZeroConfig.parse(CONFIG), rank.count()));
        System.out.println("held-out loss " + loss);
      }
    }
  }
}
