package io.zero4j.nd4j;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Runs a test with each stage, on 1, 3 and 4 ranks. */
@Retention(RetentionPolicy.RUNTIME)
@ParameterizedTest(name = "stage {0} on {1}")
@CsvSource({"1,1", "1,3", "1,4", "2,1", "2,3", "2,4", "3,1", "3,3", "3,4"})
@interface EveryLayout {}
