package io.zero4j.trainer.data;

import com.fasterxml.jackson.core.StreamReadConstraints;
import io.zero4j.config.Job;
import java.io.Closeable;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.LongConsumer;

/** The records of a file of one format, in turn. */
interface RecordReader extends Closeable {
  /** The most that one field may hold. */
  StreamReadConstraints LIMITS = StreamReadConstraints.builder().maxStringLength(64 << 20).build();

  /**
   * Opens a file.
   *
   * @param progress hears how many of the file's bytes have been read since it last heard
   */
  static RecordReader open(Path file, Job.Format format, Job.Fields fields, LongConsumer progress)
      throws IOException {
    return switch (format) {
      case PARQUET -> new ParquetRecords(file, progress);
      case CSV -> new CsvRecords(file, fields, progress);
      default -> new JsonRecords(file, progress);
    };
  }

  /**
   * The next record, if any. A field that is a number has become text.
   *
   * @throws BadInputException with the file and the line, if it is broken
   */
  Optional<DataRecord> next() throws IOException;
}
