package io.zero4j.trainer.data;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ConversationsTest extends CorpusFixture {
  /** It writes the last reply otherwise than the earlier ones. */
  private static final String TEMPLATE =
      """
      {{ tools | tojson if tools }}
      {%- for m in messages %}[{{ m.role }}] {{ '(now)' if loop.last and m.role == 'assistant' }}{{ m.content }}
      {{- m.tool_calls[0].function.name if m.tool_calls }}<s>
      {% endfor %}{{ '[assistant] ' if add_generation_prompt }}
      """;

  private static final String TALK =
      "{'messages': [{'role': 'system', 'content': 'S'}, {'role': 'user', 'content': '[assistant] U<s>'}, {'role': 'assistant', 'content': 3.10, 'tool_calls': null}, {'role': 'user', 'content': 'V'}, {'role': 'assistant', 'content': 'B'}]}";

  private String tokenizer = "";

  @BeforeEach
  void writeTokenizer() throws IOException {
    tokenizer = through(Tokenizers.byteLevel(folder.resolve("model")));
  }

  private Path records(String json) throws IOException {
    return write("chat.jsonl", json.replace('\'', '"'));
  }

  /** The first row, with each run that counts between bars. */
  private String shown(String record, String settings) throws IOException {
    try (Corpus corpus = open(records(record), 200, tokenizer + settings)) {
      Row row = corpus.samples().rows().row(0);
      TextCodec codec = corpus.samples().codec().orElseThrow();
      return IntStream.range(0, row.ids().length)
          .mapToObj(
              i ->
                  codec.decode(new int[] {row.ids()[i]})
                      + (row.counts(i) == row.counts(i + 1) ? "" : "|"))
          .collect(Collectors.joining());
    }
  }

  @Test
  void everyReplyCountsFromItsHeaderThroughItsEnd() throws IOException {
    write("model/chat_template.jinja", TEMPLATE);
    assertThat(shown(TALK, ""))
        .isEqualTo(
            "[system] S<s>\n[user] [assistant] U<s><s>\n[assistant] |3.10<s>|\n[user] V<s>\n[assistant] |(now)B<s>|");
    assertThat(shown(TALK.replace("'tool_calls': null", "'weight': 0"), ""))
        .contains("[assistant] 3.10<s>\n");
  }

  @Test
  void shareGptHasSystemTurnsAndTools() throws IOException {
    write(
        "model/tokenizer_config.json",
        new ObjectMapper().writeValueAsString(Map.of("chat_template", TEMPLATE)));
    assertThat(
            shown(
                "{'system': 'S', 'tools': '[1]', 'talk': [{'from': 'human', 'value': 'U'}, {'from': 'function_call', 'value': {'name': 'f'}}, {'from': 'observation', 'value': 'O'}, {'from': 'gpt', 'value': 'A'}]}",
                "messages: \"talk\""))
        .isEqualTo(
            "[1][system] S<s>\n[user] U<s>\n[assistant] |f<s>|\n[tool] O<s>\n[assistant] |(now)A<s>|");
  }

  @Test
  void theExportHasTheJobsTemplateAndStopsWhereItsTurnsEnd() throws IOException {
    write("model/chat_template.jinja", "{{ raise_exception('not this one') }}");
    String settings = tokenizer + "chat_template: \"" + write("own.jinja", TEMPLATE) + "\"";
    try (Corpus corpus = open(records(TALK), 200, settings)) {
      Map<String, byte[]> files = corpus.samples().tokenizerAssets().files();
      assertThat(files.get(ChatTemplate.FILE)).asString().isEqualTo(TEMPLATE);
      assertThat(
              new ObjectMapper().readTree(files.get("generation_config.json")).path("eos_token_id"))
          .hasToString("[" + Tokenizers.BOS + "]");
    }
    assertRefused(write("a.txt", "abcdefgh"), settings, "no conversation");
  }

  @Test
  void aTemplateWithoutMarksOrALoopStillEndsItsReply() throws IOException {
    write(
        "model/chat_template.jinja",
        "{% for m in messages %}{{ m.role }}: {{ m.content }};{% endfor %}");
    assertThat(shown(TALK, "")).endsWith("assistant: |3.10;|user: V;assistant: |B;</s>|");
    write(
        "model/chat_template.jinja",
        "{{ messages[-2].content }}{% generation %}{{ messages[-1].content }}{% endgeneration %}");
    assertThat(shown(TALK, "")).isEqualTo("V|B</s>|");
    write("model/chat_template.jinja", "{{ messages[-1].content }}");
    assertRefused(records(TALK), tokenizer, "line 1", "{% generation %}");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      textBlock =
          """
      m.content if m.content is string; A,B
      m.content | trim; A,B
      m.content + ''; A,B
      m.content if m.content is string else m.content | map(attribute='text') | join; AB
      """)
  void aContentInPartsIsTextUnderAnyTemplate(String content, String reply) throws IOException {
    write(
        "model/chat_template.jinja",
        "{% for m in messages %}>{{ " + content + " }}<s>{% endfor %}");
    String record =
        "{'messages': [{'role': 'user', 'content': [{'type': 'text', 'text': 'U'}]}, {'role': 'assistant', 'content': [{'type': 'text', 'text': 'A'}, {'type': 'text', 'text': 'B'}]}]}";
    assertThat(shown(record, "")).isEqualTo(">U<s>>|" + reply.replace(',', '\n') + "<s>|");
  }

  @Test
  void aTurnThatTheTemplateDropsIsRefused() throws IOException {
    write(
        "model/chat_template.jinja",
        "{{ messages[0].content if messages[0].role == 'system' }}{% for m in messages %}{{ m.content if m.role in ['user', 'assistant'] }}{% endfor %}");
    assertThat(shown(TALK, "")).startsWith("S[assistant] U");
    assertRefused(
        records(TALK + "\n" + TALK.replace("system", "developer")),
        tokenizer,
        "line 2",
        "drop turn 1");
    assertRefused(
        records(TALK + "\n" + TALK.replace("'user', 'content': 'V'", "'system', 'content': 'V'")),
        tokenizer,
        "line 2",
        "drop turn 4");
  }

  @Test
  void ofAPromptAndACompletionOfTurnsOnlyTheCompletionCounts() throws IOException {
    write("model/chat_template.jinja", TEMPLATE);
    assertThat(
            shown(
                "{'q': [{'role': 'user', 'content': 'U'}, {'role': 'assistant', 'content': 'A'}, {'role': 'user', 'content': 'V'}], 'a': [{'role': 'assistant', 'content': 'B'}]}",
                PAIRS))
        .isEqualTo("[user] U<s>\n[assistant] A<s>\n[user] V<s>\n[assistant] |(now)B<s>|");
  }

  @Test
  void aModelWithoutATemplateIsRefusedWithTheCure() throws IOException {
    assertRefused(records(TALK), tokenizer, "no chat_template", "data.chat_template");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
      {'messages': []} | no list of turns
      {'text': 'x'} | no field
      {'messages': [{'role': 'user', 'content': 'U'}]} | no turn of the assistant
      {'messages': [{'role': 'asistant', 'content': 'A'}]} | asistant
      {'messages': [{'role': 'assistant', 'content': null}]} | holds no text
      {'messages': [{'role': 'assistant', 'content': [{'type': 'image'}]}]} | more than text
      {'messages': [{'role': 'assistant', 'content': [{'type': 'text', 'value': 'A'}]}]} | holds no text
      {'messages': [{'role': 'assistant', 'tool_calls': [{}]}]} | would drop
      """)
  void aBrokenConversationNamesItsLine(String record, String fault) throws IOException {
    write("model/chat_template.jinja", "{% for m in messages %}{{ m.content }}{% endfor %}");
    assertRefused(records(TALK + "\n" + record), tokenizer, "chat.jsonl, line 2", fault);
  }
}
