package io.zero4j.trainer.data;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.dataformat.csv.CsvFactory;
import com.fasterxml.jackson.dataformat.csv.CsvParser;
import com.fasterxml.jackson.dataformat.csv.CsvSchema;
import io.zero4j.config.Job;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.function.LongConsumer;
import java.util.stream.Stream;

/**
 * The rows of a table as spreadsheets save it. The header is the first row that names a column of
 * the job's, which settles the separator too, and passes over a title.
 */
final class CsvRecords implements RecordReader {
  private static final int HEAD_BYTES = 1 << 16;
  private static final int MOST_ROWS_ABOVE = 20;
  private static final CsvFactory CSV = CsvFactory.builder().streamReadConstraints(LIMITS).build();

  /**
   * A row that may be the header, and the number of rows above it.
   *
   * @param spaced whether it has a space after each separator, as a table that was typed does
   */
  private record Header(char separator, int above, List<String> names, boolean spaced) {
    static Header of(char separator, int above, List<String> cells) {
      boolean spaced =
          separator != '\t'
              && cells.size() > 1
              && cells.stream().skip(1).allMatch(cell -> cell.startsWith(" "));
      return new Header(separator, above, stripped(cells), spaced);
    }
  }

  private final Path file;
  private final Header header;
  private final CsvParser parser;
  private int rows;
  private int line;

  CsvRecords(Path file, Job.Fields fields, LongConsumer progress) throws IOException {
    this.file = file;
    header = findHeader(fields);
    parser =
        CSV.copy()
            .configure(CsvParser.Feature.TRIM_SPACES, header.spaced)
            .createParser(
                new InputStreamReader(CleanText.open(file, progress), StandardCharsets.UTF_8));
    parser.setSchema(CsvSchema.emptySchema().withColumnSeparator(header.separator));
  }

  private Header findHeader(Job.Fields fields) throws IOException {
    List<String> wanted =
        fields
            .completion()
            .or(fields::messages)
            .or(fields::text)
            .map(List::of)
            .orElseGet(
                () ->
                    Stream.concat(Stream.of(Tokenizing.TEXT), Conversation.FIELDS.stream())
                        .toList());
    String head;
    try (InputStream in = CleanText.open(file, _ -> {})) {
      head = new String(in.readNBytes(HEAD_BYTES), StandardCharsets.UTF_8);
    }
    String separators =
        file.toString().matches("(?is).*\\.(tsv|tab)(\\.\\w+)?") ? "\t,;|" : ",;\t|";
    List<Header> all =
        separators
            .chars()
            .mapToObj(separator -> firstRows(head, (char) separator))
            .flatMap(List::stream)
            .toList();
    Comparator<Header> widest = Comparator.comparingInt(row -> -row.names.size());
    return all.stream()
        .filter(row -> row.names.stream().anyMatch(wanted::contains))
        .min(Comparator.comparingInt(Header::above).thenComparing(widest))
        .or(() -> all.stream().filter(row -> row.above == 0).min(widest))
        .orElse(Header.of(',', 0, List.of()));
  }

  /** As many as can be read: under a wrong separator, quotes seem broken. */
  private static List<Header> firstRows(String head, char separator) {
    List<Header> rows = new ArrayList<>();
    try (CsvParser parser = CSV.createParser(head)) {
      parser.setSchema(CsvSchema.emptySchema().withColumnSeparator(separator));
      while (rows.size() <= MOST_ROWS_ABOVE && parser.nextToken() != null) {
        rows.add(Header.of(separator, rows.size(), cells(parser)));
      }
      return rows;
    } catch (IOException e) {
      return rows;
    }
  }

  private static List<String> cells(CsvParser parser) throws IOException {
    List<String> cells = new ArrayList<>();
    while (parser.nextToken() == JsonToken.VALUE_STRING) {
      cells.add(parser.getText());
    }
    return cells;
  }

  private static List<String> stripped(List<String> cells) {
    return cells.stream().map(String::strip).toList();
  }

  @Override
  public Optional<DataRecord> next() throws IOException {
    try {
      while (parser.nextToken() != null) {
        line = parser.currentLocation().getLineNr();
        List<String> cells = cells(parser);
        // Files that were joined repeat their header.
        if (rows++ > header.above
            && !cells.stream().allMatch(String::isBlank)
            && !stripped(cells).equals(header.names)) {
          return Optional.of(record(cells));
        }
      }
      return Optional.empty();
    } catch (JsonProcessingException e) {
      throw new DataRecord(file, "line", line)
          .refuse(
              "the row is not valid CSV (%s): put a cell that holds a quote in quotes, and double its own"
                  .formatted(e.getOriginalMessage()));
    }
  }

  private DataRecord record(List<String> cells) {
    DataRecord record = new DataRecord(file, "line", line);
    for (int column = 0; column < Math.max(cells.size(), header.names.size()); column++) {
      String name = column < header.names.size() ? header.names.get(column) : "";
      String cell = column < cells.size() ? cells.get(column) : null;
      if (!name.isEmpty() && record.fields().has(name)) {
        throw record.refuse("the header has two columns named \"%s\": rename one".formatted(name));
      } else if (!name.isEmpty()) {
        record.fields().put(name, cell);
      } else if (column > 0 && cell != null && !cell.isBlank()) {
        // A first column without a name is the index that pandas writes.
        throw record.refuse(
            "cell %d is under no column of the header %s: put a cell that holds the separator in quotes, or name the column"
                .formatted(column + 1, header.names));
      }
    }
    return record;
  }

  @Override
  public void close() throws IOException {
    parser.close();
  }
}
