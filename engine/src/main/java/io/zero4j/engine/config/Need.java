package io.zero4j.engine.config;

import java.util.function.Predicate;

/**
 * A condition without which a key means nothing.
 *
 * @param description ends the sentence "It has an effect only"
 */
record Need(String description, Predicate<Values> isMet) {
  static final Need TRAINER =
      new Need("in the train command", values -> !values.context().isLibrary());
  static final Need GRAPH =
      new Need(
          "in the train command and for a model made from layers",
          values -> values.context().use() != Context.Use.LIBRARY);
  static final Need WRAPPER =
      new Need("in the ND4J wrappers", values -> values.context().use() == Context.Use.LIBRARY);
  static final Need GPU = new Need("on a GPU", values -> values.context().gpu());
  static final Need STAGE_3 = new Need("at stage 3", values -> values.stage() == 3);
  static final Need STAGE_1_OR_2 =
      new Need("at stages 1 and 2", values -> values.stage() == 1 || values.stage() == 2);
  static final Need SHARDING = new Need("at stages 1 to 3", values -> values.stage() > 0);

  /** That the flag {@code name} is true. */
  static Need on(String name) {
    return new Need("with " + name, values -> values.flag(name));
  }
}
