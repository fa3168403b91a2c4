package io.zero4j.benchmarks.calibration;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import picocli.CommandLine;

class FitCommandTest {
  @Test
  void aTraceWhoseOpsRanAtOnceIsRefused(@TempDir Path run) throws IOException {
    String event =
        "{\"ph\": \"X\", \"pid\": 1, \"name\": \"Gemm\", \"ts\": %d, \"dur\": 100, \"args\": {\"step\": %d, \"flops\": 1000}}";
    List<String> events =
        Stream.of(1000, 1050, 2000, 2050).map(at -> event.formatted(at, at / 1000)).toList();
    Files.writeString(run.resolve("trace.json"), "{\"traceEvents\": " + events + "}");
    FitCommand command =
        CommandLine.populateCommand(new FitCommand(), run.toString(), "--cluster", "cpu");
    assertThatThrownBy(command::call)
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("overlap_comm=false");
  }
}
