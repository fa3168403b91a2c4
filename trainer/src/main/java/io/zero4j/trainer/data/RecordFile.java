package io.zero4j.trainer.data;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.zero4j.runtime.BadInputException;
import java.io.CharConversionException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/**
 * The records of a JSONL file, or of one JSON list, in turn. Every refusal names the file and the
 * line on which the record starts.
 */
final class RecordFile implements AutoCloseable {
  private static final int MOST_CHARACTERS = 64 << 20;
  private static final int MOST_NAMED = 12;
  private static final List<String> CHATS = List.of("messages", "conversations");
  private static final ObjectMapper JSON =
      new ObjectMapper(
          JsonFactory.builder()
              .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)
              .disable(JsonFactory.Feature.CHARSET_DETECTION)
              .streamReadConstraints(
                  StreamReadConstraints.builder().maxStringLength(MOST_CHARACTERS).build())
              .build());

  private final Path file;
  private final JsonParser parser;
  private JsonNode record = MissingNode.getInstance();

  /** Of the current record; 0 between records. */
  private int line;

  RecordFile(Path file, InputStream text) throws IOException {
    this.file = file;
    parser = JSON.createParser(text);
  }

  /** Moves to the next record, and returns whether there is one. */
  boolean next() throws IOException {
    boolean first = record.isMissingNode();
    line = 0;
    try {
      JsonToken token = parser.nextToken();
      if (token == JsonToken.END_ARRAY || (first && token == JsonToken.START_ARRAY)) {
        token = parser.nextToken();
      }
      if (token == null || token == JsonToken.END_ARRAY) {
        return false;
      }
      line = parser.currentTokenLocation().getLineNr();
      if (token != JsonToken.START_OBJECT) {
        throw refuse("this is no record: write a JSON object on each line");
      }
      record = JSON.readTree(parser);
      return true;
    } catch (JsonProcessingException e) {
      throw refuse(
          "the record is not valid JSON ("
              + e.getOriginalMessage().replaceFirst("(?s) \\((start marker|for root).*", "")
              + "): "
              + (first
                  ? "correct it, or convert the file to JSONL if it is CSV or the like"
                  : "correct or remove it"));
    } catch (CharConversionException e) {
      throw refuse("this is not UTF-8: save the file as UTF-8");
    }
  }

  /** The text of a field, which the config's {@code key} names. */
  String text(String field, String key) {
    JsonNode value = record.path(field);
    if (value.isTextual() || value.isNumber()) {
      return value.asText();
    }
    if (value.path(0).has("role")
        || (value.isMissingNode() && CHATS.stream().anyMatch(record::has))) {
      throw refuse(
          "chat records (messages) are not supported, since each model has its own template. Convert them in Python:"
              + " prompt = tokenizer.apply_chat_template(messages[:-1], tokenize=False, add_generation_prompt=True)"
              + " and completion = messages[-1][\"content\"]; then set data.prompt and data.completion");
    }
    if (!value.isMissingNode()) {
      throw refuse(
          "the field \"%s\" (%s) holds no text: correct or remove the record"
              .formatted(field, key));
    }
    throw refuse(
        "the record has no field \"%s\" (%s), only %s: name the fields with data.prompt and data.completion, or with data.text"
            .formatted(
                field,
                key,
                record.propertyStream().limit(MOST_NAMED).map(Map.Entry::getKey).toList()));
  }

  /** Whether the record has a value for a field. */
  boolean has(String field) {
    return record.hasNonNull(field);
  }

  private BadInputException refuse(String fault) {
    return new BadInputException(
        file + ", line " + (line > 0 ? line : parser.currentLocation().getLineNr()) + ": " + fault);
  }

  @Override
  public void close() throws IOException {
    parser.close();
  }
}
