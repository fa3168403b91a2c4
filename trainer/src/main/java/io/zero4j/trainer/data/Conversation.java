package io.zero4j.trainer.data;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.node.TextNode;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * A chat as templates take it.
 *
 * @param variables {@code tools}, and whatever else the record has for the template
 */
record Conversation(List<ObjectNode> messages, ObjectNode variables) {
  /** The fields that are taken for a conversation without being named. */
  static final List<String> FIELDS = List.of("messages", "conversations");

  static final String ASSISTANT = "assistant";

  private static final List<String> ROLES =
      List.of("system", "developer", "user", ASSISTANT, "tool", "ipython", "function");
  private static final String CALL = "function_call";
  private static final String WEIGHT = "weight";
  private static final Map<String, String> SHARE_GPT =
      Map.of(
          "human",
          "user",
          "gpt",
          ASSISTANT,
          "model",
          ASSISTANT,
          CALL,
          ASSISTANT,
          "observation",
          "tool");

  /** Turns that alternate between the user and the assistant. */
  static Conversation of(String... turns) {
    return new Conversation(
        IntStream.range(0, turns.length)
            .mapToObj(i -> message(i % 2 == 0 ? "user" : ASSISTANT, turns[i]))
            .toList(),
        JsonNodeFactory.instance.objectNode());
  }

  /**
   * Reads a field of {@code role} and {@code content}, or of ShareGPT's {@code from} and {@code
   * value}.
   *
   * @param prompt a field of earlier turns, none of which is learnt
   */
  static Conversation in(DataRecord record, Optional<String> prompt, String field) {
    List<ObjectNode> messages = new ArrayList<>();
    prompt.ifPresent(name -> addTurns(record, name, "data.prompt", messages));
    messages.forEach(message -> message.put(WEIGHT, 0));
    addTurns(record, field, prompt.isPresent() ? "data.completion" : "data.messages", messages);
    String system = record.fields().path("system").asText("");
    if (!system.isBlank() && !role(messages.getFirst()).equals("system")) {
      messages.addFirst(message("system", system));
    }
    ObjectNode variables = JsonNodeFactory.instance.objectNode();
    if (parsed(record, "chat_template_kwargs", record.fields().path("chat_template_kwargs"))
        instanceof ObjectNode given) {
      variables.setAll(given);
    }
    JsonNode tools = parsed(record, "tools", record.fields().path("tools"));
    if (!tools.isEmpty()) {
      variables.set("tools", tools);
    }
    return new Conversation(messages, variables);
  }

  private static void addTurns(
      DataRecord record, String field, String key, List<ObjectNode> messages) {
    JsonNode turns = parsed(record, field, record.require(field, key));
    if (!turns.isArray() || turns.isEmpty()) {
      throw record.refuse(
          "the field \"%s\" (%s) holds no list of turns: correct or remove the record"
              .formatted(field, key));
    }
    turns.forEach(turn -> messages.add(message(record, messages.size() + 1, turn)));
  }

  /** This one with another content in one turn. */
  Conversation withContent(int turn, JsonNode content) {
    List<ObjectNode> changed = new ArrayList<>(messages);
    changed.set(turn, messages.get(turn).deepCopy().set("content", content));
    return new Conversation(changed, variables);
  }

  /** This one with the parts of each content joined by line breaks, as vLLM joins them. */
  Conversation withoutParts() {
    return new Conversation(messages.stream().map(Conversation::joined).toList(), variables);
  }

  private static ObjectNode joined(ObjectNode message) {
    JsonNode content = message.path("content");
    return isParts(content)
        ? message
            .deepCopy()
            .put(
                "content",
                content
                    .valueStream()
                    .map(part -> part.path("text").asText())
                    .collect(Collectors.joining("\n")))
        : message;
  }

  /** A content of one part, as OpenAI's API writes it. */
  static JsonNode parts(String text) {
    ArrayNode parts = JsonNodeFactory.instance.arrayNode();
    parts.addObject().put("type", "text").put("text", text);
    return parts;
  }

  private static boolean isParts(JsonNode content) {
    return content.isArray()
        && !content.isEmpty()
        && content
            .valueStream()
            .allMatch(
                part -> part.path("type").asText().equals("text") && part.path("text").isTextual());
  }

  static String role(JsonNode message) {
    return message.path("role").asText();
  }

  /** Whether a turn is to be learnt. OpenAI's files leave one out with a weight of 0. */
  static boolean counts(JsonNode message) {
    return role(message).equals(ASSISTANT) && message.path(WEIGHT).asDouble(1) != 0;
  }

  private static ObjectNode message(String role, String content) {
    return JsonNodeFactory.instance.objectNode().put("role", role).put("content", content);
  }

  private static ObjectNode message(DataRecord record, int number, JsonNode turn) {
    String speaker =
        turn.path(turn.hasNonNull("role") ? "role" : "from").asText("").toLowerCase(Locale.ROOT);
    String role = SHARE_GPT.getOrDefault(speaker, speaker);
    if (!ROLES.contains(role)) {
      throw record.refuse(
          "turn %d has the role %s, which a template may drop: write system, user, assistant or tool"
              .formatted(number, TextNode.valueOf(speaker)));
    }
    ObjectNode message = message(role, "");
    turn.forEachEntry(
        (name, value) -> {
          boolean absent =
              value.isNull()
                  || (value.isArray() && value.isEmpty())
                  || (value.isDouble() && Double.isNaN(value.asDouble()));
          if (!absent && !List.of("role", "from", "content", "value").contains(name)) {
            message.set(name, value);
          }
        });
    JsonNode content = turn.path(turn.hasNonNull("content") ? "content" : "value");
    if (speaker.equals(CALL)) {
      JsonNode calls = parsed(record, CALL, content);
      ArrayNode list = message.putArray("tool_calls");
      (calls.isArray() ? calls.valueStream() : Stream.of(calls))
          .forEach(call -> list.addObject().put("type", "function").set("function", call));
    } else if (content.isTextual() || (content.isNumber() && !content.asText().equals("NaN"))) {
      message.put("content", content.asText());
    } else if (isParts(content) || (role.equals("tool") && content.isContainerNode())) {
      message.set("content", content);
    } else if (content.isContainerNode() || !message.has("tool_calls")) {
      throw record.refuse(
          "turn %d holds no text, or more than text: correct or remove the record"
              .formatted(number));
    }
    return message;
  }

  /** Tables, and many data sets, keep a list as its JSON text. */
  private static JsonNode parsed(DataRecord record, String field, JsonNode value) {
    try {
      return value.isTextual() ? JsonRecords.JSON.readTree(value.asText()) : value;
    } catch (JsonProcessingException e) {
      throw record.refuse(
          "the text in \"%s\" is not JSON (%s): correct or remove the record"
              .formatted(field, e.getOriginalMessage()));
    }
  }
}
