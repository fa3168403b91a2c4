package io.zero4j.trainer.data;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.hardwood.InputFile;
import dev.hardwood.reader.ParquetFileReader;
import dev.hardwood.reader.RowReader;
import dev.hardwood.row.PqList;
import dev.hardwood.row.PqMap;
import dev.hardwood.row.StructAccessor;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.LongConsumer;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The rows of a Parquet file. */
final class ParquetRecords implements RecordReader {
  private static final JsonNodeFactory NODES = JsonNodeFactory.instance;

  /** It would announce its SIMD support on standard error. Only a field keeps a logger's level. */
  private static final Logger LIBRARY = Logger.getLogger("dev.hardwood");

  static {
    if (LIBRARY.getLevel() == null) {
      LIBRARY.setLevel(Level.WARNING);
    }
  }

  private final Path file;
  private final LongConsumer progress;
  private final ParquetFileReader reader;
  private final long bytesPerRow;
  private @Nullable RowReader rows;
  private long row;

  ParquetRecords(Path file, LongConsumer progress) throws IOException {
    this.file = file;
    this.progress = progress;
    CleanText.refusePointer(file);
    try {
      reader = ParquetFileReader.open(InputFile.of(file));
    } catch (IOException | RuntimeException e) {
      throw new BadInputException(
          "%s is no whole Parquet file (%s): download it again, or correct data.format"
              .formatted(file, e.getMessage()),
          e);
    }
    bytesPerRow = Files.size(file) / Math.max(1, reader.getFileMetaData().numRows());
  }

  @Override
  public Optional<DataRecord> next() {
    DataRecord record = new DataRecord(file, "row", ++row);
    try {
      if (rows == null) {
        rows = reader.rowReader();
      }
      if (!rows.hasNext()) {
        return Optional.empty();
      }
      rows.next();
      for (int column = 0; column < rows.getFieldCount(); column++) {
        JsonNode value = json(rows.getValue(column));
        record
            .fields()
            .set(
                rows.getFieldName(column),
                value.isNumber() ? NODES.textNode(value.asText()) : value);
      }
    } catch (RuntimeException e) {
      throw record.refuse(
          "this cannot be read (%s): download the file again, or write it anew with Snappy or Zstandard"
              .formatted(e.getMessage()));
    }
    progress.accept(bytesPerRow);
    return Optional.of(record);
  }

  private static JsonNode json(@Nullable Object value) {
    return switch (value) {
      case null -> NODES.nullNode();
      case Boolean flag -> NODES.booleanNode(flag);
      case BigDecimal number -> NODES.numberNode(number);
      case Number number when Double.isNaN(number.doubleValue()) -> NODES.nullNode();
      case Double number -> NODES.numberNode(number);
      case Float number -> NODES.numberNode(number);
      case Number number -> NODES.numberNode(number.longValue());
      case byte[] bytes -> NODES.binaryNode(bytes);
      case PqList list ->
          NODES.arrayNode().addAll(list.values().stream().map(ParquetRecords::json).toList());
      case PqMap map -> {
        ObjectNode object = NODES.objectNode();
        map.getEntries()
            .forEach(entry -> object.set(String.valueOf(entry.getKey()), json(entry.getValue())));
        yield object;
      }
      case StructAccessor struct -> {
        // Each struct of a column has every member that any of them has.
        ObjectNode object = NODES.objectNode();
        IntStream.range(0, struct.getFieldCount())
            .filter(member -> !struct.isNull(member))
            .forEach(
                member -> object.set(struct.getFieldName(member), json(struct.getValue(member))));
        yield object;
      }
      default -> NODES.textNode(value.toString());
    };
  }

  @Override
  public void close() throws IOException {
    try (reader) {
      if (rows != null) {
        rows.close();
      }
    }
  }
}
