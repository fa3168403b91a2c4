package io.zero4j.config;

import java.util.function.Predicate;

/**
 * A condition without which a key means nothing.
 *
 * @param description ends the sentence "It has an effect only"
 */
record KeyCondition(String description, Predicate<Values> isMet) {
  static final KeyCondition TRAINER =
      new KeyCondition("in the train command", values -> !values.context().isLibrary());
  static final KeyCondition GRAPH =
      new KeyCondition(
          "in the train command and for a model made from layers",
          values -> values.context().use() != Context.Use.LIBRARY);
  static final KeyCondition WRAPPER =
      new KeyCondition(
          "in the ND4J wrappers", values -> values.context().use() == Context.Use.LIBRARY);
  static final KeyCondition TRAINER_OR_WRAPPER =
      new KeyCondition(
          "in the train command and the ND4J wrappers",
          values -> values.context().use() != Context.Use.OWN_MODEL);
  static final KeyCondition GPU = new KeyCondition("on a GPU", values -> values.context().gpu());
  static final KeyCondition STAGE_3 = new KeyCondition("at stage 3", values -> values.stage() == 3);
  static final KeyCondition STAGE_1_OR_2 =
      new KeyCondition("at stages 1 and 2", values -> values.stage() == 1 || values.stage() == 2);
  static final KeyCondition SHARDING =
      new KeyCondition("at stages 1 to 3", values -> values.stage() > 0);

  /** That the flag {@code name} is true. */
  static KeyCondition on(String name) {
    return new KeyCondition("with " + name, values -> values.flag(name));
  }
}
