package io.zero4j.trainer.data;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/** A record, and the line or row of its file on which it starts. Every refusal names both. */
record DataRecord(Path file, String unit, long number, ObjectNode fields) {
  private static final int MOST_NAMED = 12;

  DataRecord(Path file, String unit, long number) {
    this(file, unit, number, JsonNodeFactory.instance.objectNode());
  }

  /** The fields of the record, with a value or without. */
  List<String> names() {
    return fields.propertyStream().map(Map.Entry::getKey).toList();
  }

  /** Whether the record has a value for a field. */
  boolean has(String field) {
    return fields.hasNonNull(field);
  }

  /** Whether a field is a list of a chat's turns. */
  boolean hasTurns(String field) {
    JsonNode first = fields.path(field).path(0);
    return first.has("role") || first.has("from");
  }

  /** The text of a field, which the config's {@code key} names. */
  String text(String field, String key) {
    JsonNode value = require(field, key);
    if (value.isTextual()) {
      return value.asText();
    }
    throw refuse(
        "the field \"%s\" (%s) holds %s"
            .formatted(
                field,
                key,
                hasTurns(field)
                    ? "turns of a chat: name a field with the whole conversation in data.messages instead, or one field of turns in each of data.prompt and data.completion"
                    : "no text: correct or remove the record"));
  }

  JsonNode require(String field, String key) {
    if (!fields.has(field)) {
      throw refuse(
          "the record has no field \"%s\" (%s), only %s: name the fields with data.prompt and data.completion, with data.messages, or with data.text"
              .formatted(field, key, names().stream().limit(MOST_NAMED).toList()));
    }
    return fields.path(field);
  }

  BadInputException refuse(String fault) {
    return new BadInputException(file + ", " + unit + " " + number + ": " + fault);
  }
}
