package io.zero4j.models.file;

import com.fasterxml.jackson.core.JsonLocation;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Sizes;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** Reads JSON objects as Python writes them, and refuses anything else by file and line. */
final class Json {
  /** The most JSON in a file or a header. Published ones stay below 1 MiB. */
  static final int MOST_BYTES = 16 << 20;

  static final JsonMapper MAPPER =
      JsonMapper.builder()
          .enable(StreamReadFeature.STRICT_DUPLICATE_DETECTION)
          .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)
          .enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
          .build();

  private Json() {}

  static ObjectNode read(Path file) {
    if (!Files.isRegularFile(file)) {
      throw new BadInputException(file + " is not a file: check the path");
    }
    try (InputStream in = Files.newInputStream(file)) {
      byte[] bytes = in.readNBytes(MOST_BYTES + 1);
      ForeignFiles.refuseKnownKinds(file, bytes);
      return parse(bytes, file.toString());
    } catch (IOException e) {
      throw ForeignFiles.unreadable(file, e);
    }
  }

  /** Takes UTF-8 or UTF-16, with a byte-order mark or without. */
  static ObjectNode parse(byte[] bytes, String source) {
    if (bytes.length > MOST_BYTES) {
      throw new BadInputException(
          source
              + " is larger than the limit of "
              + Sizes.format(MOST_BYTES)
              + " for JSON: check that it is the right file");
    }
    JsonNode root;
    try {
      root = MAPPER.readTree(bytes);
    } catch (JsonProcessingException e) {
      JsonLocation location = e.getLocation();
      String line = location == null ? "" : ", line " + location.getLineNr();
      throw new BadInputException(
          source
              + line
              + ": "
              + e.getOriginalMessage()
              + ". Correct the JSON, or download the file again",
          e);
    } catch (IOException e) {
      throw new BadInputException(
          source + " is not JSON text (" + e.getMessage() + "): save it as UTF-8", e);
    }
    if (root instanceof ObjectNode object) {
      return object;
    }
    throw new BadInputException(
        source + " holds no JSON object: write one, or download the file again");
  }
}
