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
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * A bidirectional encoder over bytes that tells whether a short review is good or bad. A "not"
 * turns the verdict round, so counting words is not enough.
 */
public final class TextClassifier {
  private static final int LENGTH = 32;
  private static final int WIDTH = 32;
  private static final int HEADS = 2;
  private static final double EPSILON = 1e-5;

  private static final List<String> SUBJECTS =
      List.of("the film", "this book", "our hotel", "the soup", "her song", "my phone");
  private static final List<String> VERBS = List.of("is", "was", "seems", "felt");
  private static final List<String> BAD = List.of("awful", "dull", "poor", "grim");
  private static final List<String> GOOD = List.of("great", "fine", "superb", "lovely");

  /** The stage and the batch hold on any number of ranks that divides 32. */
  public static final String CONFIG =
      """
      {"train_batch_size": 32, "gradient_clipping": 1.0,
       "zero_optimization": {"stage": 3, "stage3_param_persistence_threshold": 0},
       "optimizer": {"type": "AdamW", "params": {"lr": 0.005, "betas": [0.9, 0.95]}},
       "scheduler": {"type": "WarmupDecayLR",
                     "params": {"warmup_num_steps": 10, "total_num_steps": 100}}}
      """;

  private TextClassifier() {}

  /** The encoder, which has no causal mask. */
  public static Model model() {
    Layers net = Layers.seeded(1);
    Value x = net.embedding(net.ids("bytes", 256, LENGTH), net.table("tokens", 256, WIDTH));
    for (int i = 0; i < 2; i++) {
      x = block(net.block("layers." + i), x);
    }
    Value logits = net.linear("classifier", net.layerNorm("norm", x, EPSILON).meanPool(), 2);
    return Model.of(logits, net.crossEntropy(logits, net.labels("verdict", 2)));
  }

  private static Value block(Layers layer, Value input) {
    Value normed = layer.layerNorm("attention_norm", input, EPSILON);
    Value queries = layer.rotary(heads(layer, "query", normed), 100);
    Value keys = layer.rotary(heads(layer, "key", normed), 100);
    Value attended = layer.attention(queries, keys, heads(layer, "value", normed), 0);
    Value x = input.plus(layer.linear("output", attended, WIDTH));
    Value hidden = layer.linear("up", layer.layerNorm("mlp_norm", x, EPSILON), 2 * WIDTH).gelu();
    return x.plus(layer.linear("down", hidden, WIDTH));
  }

  private static Value heads(Layers layer, String name, Value x) {
    return layer.linear(name, x, WIDTH, false).reshape(LENGTH, HEADS, WIDTH / HEADS);
  }

  /** The reviews, of which every seventh is held out. */
  public static Dataset reviews(boolean heldOut) {
    List<Example> all = new ArrayList<>();
    for (String subject : SUBJECTS) {
      for (String verb : VERBS) {
        for (int i = 0; i < 4 * GOOD.size(); i++) {
          boolean good = i % 2 == 0;
          boolean negated = i / 2 % 2 == 0;
          String text =
              subject + " " + verb + (negated ? " not " : " ") + (good ? GOOD : BAD).get(i / 4);
          all.add(encoded(text).with("verdict", good != negated ? 1 : 0));
        }
      }
    }
    return Dataset.of(
        IntStream.range(0, all.size())
            .filter(i -> (i % 7 == 0) == heldOut)
            .mapToObj(all::get)
            .toList());
  }

  /** A text's bytes, filled up with zeros, which the model learns to pass over. */
  static Example encoded(String text) {
    byte[] bytes = Arrays.copyOf(text.getBytes(StandardCharsets.UTF_8), LENGTH);
    return Example.of(
        "bytes", IntStream.range(0, LENGTH).map(i -> Byte.toUnsignedInt(bytes[i])).toArray());
  }

  /** Runs on a GPU if there is one, and as one of several ranks under a launcher. */
  public static void main(String[] arguments) {
    try (Rank rank = Zero.join();
        ModelTrainer trainer =
            Zero.trainer(model(), reviews(false), ZeroConfig.parse(CONFIG), rank)) {
      for (int step = 0; step < 100; step++) {
        trainer.step();
      }
      double loss = trainer.evaluate(reviews(true));
      float[] logits =
          trainer.predict(Dataset.of(List.of(encoded("the soup was not awful")))).getFirst();
      if (rank.index() == 0) {
        System.out.println("held-out loss " + loss);
        System.out.println(
            "\"the soup was not awful\" is " + (logits[1] > logits[0] ? "good" : "bad"));
      }
    }
  }
}
