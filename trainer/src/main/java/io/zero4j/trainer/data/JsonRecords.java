package io.zero4j.trainer.data;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.cfg.JsonNodeFeature;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.node.NullNode;
import com.fasterxml.jackson.databind.node.TextNode;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.LongConsumer;

/** The records of a JSONL file, or of one JSON list. */
final class JsonRecords implements RecordReader {
  static final JsonMapper JSON =
      JsonMapper.builder(
              JsonFactory.builder()
                  .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)
                  .disable(JsonFactory.Feature.CHARSET_DETECTION)
                  .streamReadConstraints(LIMITS)
                  .build())
          .enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS)
          .disable(JsonNodeFeature.STRIP_TRAILING_BIGDECIMAL_ZEROES)
          .build();

  private final Path file;
  private final JsonParser parser;
  private boolean started;

  JsonRecords(Path file, LongConsumer progress) throws IOException {
    this.file = file;
    parser = JSON.createParser(CleanText.open(file, progress));
  }

  @Override
  public Optional<DataRecord> next() throws IOException {
    boolean first = !started;
    started = true;
    int line = 0;
    try {
      JsonToken token = parser.nextToken();
      if (token == JsonToken.END_ARRAY || (first && token == JsonToken.START_ARRAY)) {
        token = parser.nextToken();
      }
      if (token == null || token == JsonToken.END_ARRAY) {
        return Optional.empty();
      }
      line = parser.currentTokenLocation().getLineNr();
      DataRecord record = new DataRecord(file, "line", line);
      if (token != JsonToken.START_OBJECT) {
        throw record.refuse("this is no record: write a JSON object on each line");
      }
      for (String name = parser.nextFieldName(); name != null; name = parser.nextFieldName()) {
        record.fields().set(name, value());
      }
      return Optional.of(record);
    } catch (JsonProcessingException e) {
      throw new DataRecord(file, "line", line > 0 ? line : parser.currentLocation().getLineNr())
          .refuse(
              "the record is not valid JSON (%s): %s"
                  .formatted(
                      e.getOriginalMessage().replaceFirst("(?s) \\((start marker|for root).*", ""),
                      first
                          ? "correct it, or set data.format if the file is CSV or the like"
                          : "correct or remove it"));
    }
  }

  /** A number is text, as it is spelt. NaN is what pandas writes for an absent value. */
  private JsonNode value() throws IOException {
    JsonToken token = parser.nextToken();
    if (token == JsonToken.VALUE_NULL || (token.isNumeric() && parser.getText().equals("NaN"))) {
      return NullNode.getInstance();
    }
    return token.isNumeric() ? TextNode.valueOf(parser.getText()) : JSON.readTree(parser);
  }

  @Override
  public void close() throws IOException {
    parser.close();
  }
}
