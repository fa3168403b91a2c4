package io.zero4j.trainer.data;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.NullNode;
import com.fasterxml.jackson.databind.node.TextNode;
import io.zero4j.models.file.TokenizerAssets;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.data.jinja.JinjaException;
import io.zero4j.trainer.data.jinja.JinjaTemplate;
import io.zero4j.trainer.data.jinja.JinjaTemplate.Rendered;
import io.zero4j.trainer.data.jinja.JinjaTemplate.Span;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * A model's chat template: the text of a conversation, and the parts of it that the model learns.
 *
 * <p>Those parts come from one rendering of the whole, since a template may write a turn otherwise
 * once another follows it. A turn is what the template's loop wrote while it was at that message.
 */
public final class ChatTemplate {
  static final String FILE = "chat_template.jinja";

  private static final String DEFAULT = "default";
  private static final String TOOL_USE = "tool_use";
  private static final String PROBE = "Zq7";
  private static final List<String> TOKENS =
      List.of(
          "bos_token",
          "eos_token",
          "unk_token",
          "pad_token",
          "sep_token",
          "cls_token",
          "mask_token");

  /** A text that ends with its last reply, and the replies within it. */
  record Replies(String text, List<Span> spans) {}

  private final String origin;
  private final Map<String, String> sources;
  private final Map<String, JinjaTemplate> templates = new HashMap<>();
  private final Map<String, Object> tokens = new TreeMap<>();
  private final List<String> specials;
  private final Set<String> writtenRoles = new HashSet<>();
  private @Nullable String header;
  private @Nullable Boolean takesParts;

  private ChatTemplate(String origin, TokenizerAssets files, List<String> specials) {
    this.origin = origin;
    this.specials = specials;
    sources = sourcesIn(files);
    if (!sources.containsKey(DEFAULT)) {
      throw new BadInputException(
          "%s has no chat_template to write a conversation with, as base models often do not: take the model's instruct version, or set data.chat_template to a Jinja file such as that version's %s"
              .formatted(origin, FILE));
    }
    List<JsonNode> settings =
        TokenizerFiles.SETTINGS.stream().map(name -> json(files, name)).toList();
    for (String name : TOKENS) {
      settings.stream()
          .map(each -> TokenizerFiles.content(each.path(name)))
          .filter(token -> !token.isEmpty())
          .findFirst()
          .ifPresent(token -> tokens.put(name, token));
    }
  }

  /**
   * The template among the files that go with a model.
   *
   * @param origin what messages call the place of those files
   * @throws BadInputException if there is none
   */
  public static ChatTemplate of(String origin, TokenizerAssets files, TextCodec codec) {
    return new ChatTemplate(
        origin,
        files,
        codec.specials().keySet().stream()
            .sorted(Comparator.comparingInt(token -> -token.length()))
            .toList());
  }

  /** Whether those files have one. */
  public static boolean isIn(TokenizerAssets files) {
    return sourcesIn(files).containsKey(DEFAULT);
  }

  /** Each by its name. As in Transformers, files go before the settings. */
  private static Map<String, String> sourcesIn(TokenizerAssets files) {
    Map<String, String> sources = new TreeMap<>();
    text(files, FILE).ifPresent(source -> sources.put(DEFAULT, source));
    text(files, TokenizerAssets.TEMPLATES + "/" + TOOL_USE + ".jinja")
        .ifPresent(source -> sources.put(TOOL_USE, source));
    for (String name : List.of("tokenizer_config.json", "chat_template.json")) {
      if (!sources.containsKey(DEFAULT)) {
        JsonNode given = json(files, name).path("chat_template");
        given.forEach(
            each ->
                sources.putIfAbsent(each.path("name").asText(), each.path("template").asText()));
        if (given.isTextual()) {
          sources.put(DEFAULT, given.asText());
        }
      }
    }
    return sources;
  }

  private static Optional<String> text(TokenizerAssets files, String name) {
    return Optional.ofNullable(files.files().get(name))
        .map(bytes -> CleanText.decode(Path.of(name), bytes));
  }

  private static JsonNode json(TokenizerAssets files, String name) {
    return TokenizerFiles.parse(text(files, name).orElse("{}"), name);
  }

  /** One turn of the user's, and the generation prompt. It spells out any BOS itself. */
  public String prompt(String text) {
    try {
      return render(Conversation.of(text), true, new ArrayList<>()).text();
    } catch (JinjaException e) {
      throw new BadInputException(failure(e), e);
    }
  }

  /** Not for several threads at once. */
  Replies replies(DataRecord record, Conversation given) {
    Conversation chat = takesParts() ? given : given.withoutParts();
    if (chat.messages().stream().noneMatch(Conversation::counts)) {
      throw record.refuse(
          "the conversation has no turn of the assistant's to learn: correct or remove the record");
    }
    if (chat.messages().stream().anyMatch(message -> message.has("tool_calls"))
        && !source(chat).contains("tool_calls")) {
      throw record.refuse(
          "the chat template of %s would drop these tool_calls: write them into the content, or set data.chat_template to one that has tools"
              .formatted(origin));
    }
    try {
      List<Object> messages = new ArrayList<>();
      Rendered whole = render(chat, false, messages);
      List<Span> spans = new ArrayList<>();
      for (int turn = 0; turn < messages.size(); turn++) {
        if (Conversation.counts(chat.messages().get(turn))) {
          spans.addAll(reply(record, whole, messages.get(turn), turn));
        } else if (!whole.loops().isEmpty()) {
          requireWritten(record, chat, turn);
        }
      }
      spans = spans.stream().distinct().sorted(Comparator.comparingInt(Span::start)).toList();
      return new Replies(whole.text().substring(0, spans.getLast().end()), spans);
    } catch (JinjaException e) {
      throw record.refuse(failure(e));
    }
  }

  /** Most templates take only a string, and write a list of parts as nothing or as its repr. */
  private boolean takesParts() {
    if (takesParts == null) {
      Conversation plain = Conversation.of(PROBE, PROBE);
      JsonNode parts = Conversation.parts(PROBE);
      try {
        takesParts =
            textOf(plain.withContent(0, parts).withContent(1, parts)).equals(textOf(plain));
      } catch (JinjaException _) {
        takesParts = false;
      }
    }
    return takesParts;
  }

  /** A template's loop passes over the roles that it does not know. Each is tried once. */
  private void requireWritten(DataRecord record, Conversation chat, int turn) {
    String role = Conversation.role(chat.messages().get(turn));
    // Many take a system turn only as the first.
    if (!role.equals(Conversation.ASSISTANT)
        && writtenRoles.add(turn == 0 ? "opening " + role : role)
        && !textOf(chat.withContent(turn, TextNode.valueOf(PROBE))).contains(PROBE)) {
      throw record.refuse(
          "the chat template of %s would drop turn %d, whose role is %s: give it a role that the template writes, such as user, or name another template in data.chat_template"
              .formatted(origin, turn + 1, role));
    }
  }

  private String textOf(Conversation chat) {
    return render(chat, false, new ArrayList<>()).text();
  }

  private String failure(JinjaException cause) {
    return "the chat template of %s fails: %s. Correct the conversation, or name another template in data.chat_template"
        .formatted(origin, cause.getMessage());
  }

  private List<Span> reply(DataRecord record, Rendered whole, Object message, int number) {
    Span turn = whole.loops().get(message);
    if (turn == null && whole.generated().isEmpty()) {
      throw record.refuse(
          "the chat template of %s does not write turn %d in a loop over the messages, so the reply cannot be found: copy the template, put {%% generation %%} and {%% endgeneration %%} around replies, and name it in data.chat_template"
              .formatted(origin, number + 1));
    }
    return turn == null
        ? whole.generated().stream()
            .map(span -> throughEnd(whole.text(), span.start(), span.end()))
            .toList()
        : List.of(
            throughEnd(
                whole.text(),
                turn.start() + headerLength(whole.text().substring(turn.start(), turn.end())),
                turn.end()));
  }

  /** A turn may lack the end of the header, such as an opening {@code <think>}. */
  private int headerLength(String turn) {
    if (header == null) {
      header = findHeader();
    }
    int length = shared(header, turn);
    while (length > 0 && length < header.length() && "> \n".indexOf(turn.charAt(length - 1)) < 0) {
      length--;
    }
    return length;
  }

  /** What the generation prompt has of a reply's turn; without one, all before the content. */
  private String findHeader() {
    List<Object> messages = new ArrayList<>();
    Rendered whole = render(Conversation.of("Hello", PROBE), false, messages);
    int content = whole.text().indexOf(PROBE);
    int start = whole.loops().getOrDefault(messages.getLast(), new Span(content, content)).start();
    int prompted =
        shared(render(Conversation.of("Hello"), true, new ArrayList<>()).text(), whole.text());
    return content < 0 || content < start
        ? ""
        : whole.text().substring(start, prompted > start ? Math.min(prompted, content) : content);
  }

  private static int shared(String first, String second) {
    int at = Arrays.mismatch(first.toCharArray(), second.toCharArray());
    return at < 0 ? first.length() : at;
  }

  /** A turn ends with a special token: its own last, or else one that opens the next turn. */
  private Span throughEnd(String text, int start, int end) {
    int own = start + text.substring(start, end).stripTrailing().length();
    if (isEnded(text, own)) {
      return new Span(start, own);
    }
    return new Span(
        start,
        end
            + specials.stream()
                .filter(token -> text.startsWith(token, end))
                .mapToInt(String::length)
                .findFirst()
                .orElse(0));
  }

  /** Whether a special token ends just before that place. */
  boolean isEnded(String text, int end) {
    return specials.stream().anyMatch(token -> text.startsWith(token, end - token.length()));
  }

  private String source(Conversation chat) {
    return Objects.requireNonNull(
        sources.get(
            chat.variables().has("tools") && sources.containsKey(TOOL_USE) ? TOOL_USE : DEFAULT));
  }

  /** Adds each message to {@code messages}, as the template sees it. */
  private Rendered render(Conversation chat, boolean prompting, List<Object> messages) {
    chat.messages().forEach(message -> messages.add(JinjaTemplate.valueOf(message)));
    Map<String, Object> variables = new HashMap<>(tokens);
    variables.put("tools", JinjaTemplate.valueOf(NullNode.getInstance()));
    variables.put("documents", JinjaTemplate.valueOf(NullNode.getInstance()));
    chat.variables()
        .forEachEntry((name, value) -> variables.put(name, JinjaTemplate.valueOf(value)));
    variables.put("messages", messages);
    variables.put("add_generation_prompt", prompting);
    return templates.computeIfAbsent(source(chat), JinjaTemplate::new).render(variables);
  }

  /** Differs between templates that could give different texts. */
  String fingerprint() {
    return TokenCache.digest(sources + " " + tokens);
  }
}
