package io.zero4j.sharding.testing;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Runs a test once for each stage, which is its argument. */
@Retention(RetentionPolicy.RUNTIME)
@ParameterizedTest(name = "stage {0}")
@ValueSource(ints = {0, 1, 2, 3})
public @interface EveryStage {}
