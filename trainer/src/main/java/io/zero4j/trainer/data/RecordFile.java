package io.zero4j.trainer.data;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.NullNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.node.TextNode;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/**
 * The records of a JSONL file, or of one JSON list, in turn. Every refusal names the file and the
 * line on which the record starts.
 */
final class RecordFile {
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
  private ObjectNode record = JSON.createObjectNode();
  private boolean started;

  /** Of the current record; 0 between records. */
  private int line;

  /** Reads {@code text}, which the caller closes. */
  RecordFile(Path file, InputStream text) throws IOException {
    this.file = file;
    parser = JSON.createParser(text);
  }

  /** Moves to the next record, and returns whether there is one. */
  boolean next() throws IOException {
    boolean first = !started;
    started = true;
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
      record = JSON.createObjectNode();
      for (String name = parser.nextFieldName(); name != null; name = parser.nextFieldName()) {
        record.set(name, value());
      }
      return true;
    } catch (JsonProcessingException e) {
      throw refuse(
          "the record is not valid JSON ("
              + e.getOriginalMessage().replaceFirst("(?s) \\((start marker|for root).*", "")
              + "): "
              + (first
                  ? "correct it, or convert the file to JSONL if it is CSV or the like"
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

  /** The fields of the record, with a value or without. */
  List<String> names() {
    return record.propertyStream().map(Map.Entry::getKey).toList();
  }

  /** The text of a field, which the config's {@code key} names. */
  String text(String field, String key) {
    JsonNode value = record.path(field);
    if (value.isTextual()) {
      return value.asText();
    }
    if (value.path(0).has("role")
        || (value.isMissingNode() && CHATS.stream().anyMatch(record::has))) {
      throw refuse(
          "chat records (messages) are not supported, since each model has its own template. Convert them in Python:"
              + " prompt = tokenizer.apply_chat_template(messages[:-1], tokenize=False, add_generation_prompt=True)"
              + " and completion = tokenizer.apply_chat_template(messages, tokenize=False)[len(prompt):].rstrip(); then set data.prompt and data.completion");
    }
    if (!value.isMissingNode()) {
      throw refuse(
          "the field \"%s\" (%s) holds no text: correct or remove the record"
              .formatted(field, key));
    }
    throw refuse(
        "the record has no field \"%s\" (%s), only %s: name the fields with data.prompt and data.completion, or with data.text"
            .formatted(field, key, names().stream().limit(MOST_NAMED).toList()));
  }

  /** Whether the record has a value for a field. */
  boolean has(String field) {
    return record.hasNonNull(field);
  }

  private BadInputException refuse(String fault) {
    return new BadInputException(
        file + ", line " + (line > 0 ? line : parser.currentLocation().getLineNr()) + ": " + fault);
  }
}
