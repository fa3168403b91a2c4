package io.zero4j.trainer.data.jinja;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class JinjaTemplateTest {
  private static String render(String source) throws IOException {
    Object record =
        JinjaTemplate.valueOf(
            new ObjectMapper().readTree("{\"b\": [1, 2.50, null, true], \"a\": \"<\u00e9>\\n\"}"));
    return new JinjaTemplate(source).render(Map.of("r", record)).text();
  }

  @ParameterizedTest
  @CsvSource(
      delimiterString = " => ",
      quoteCharacter = '`',
      textBlock =
          """
      {{ r | tojson }} => {"b": [1, 2.5, null, true], "a": "<\u00e9>\\n"}
      {{ r.b }} {{ r.c }}{{ 1e-5 }} {{ 4 / 2 }} {{ -7 // 2 }} {{ -7 % 3 }} => [1, 2.5, None, True] 1e-05 2.0 -4 2
      {{ 'abcd'[::-1] }} {{ 'abcd'[1:-1] }} {{ r.b[-4] }} {{ r.b[9] is defined }} => dcba bc 1 False
      {{ 'x' + ' y ' | trim + 'z' ~ 1 }} {{ '' or 0 or 'last' }} {{ 1 < 2 < 2 }} => xyz1 last False
      {{ '--a.b--'.strip('-').split('.')[-1].upper() }} {{ ' a  b'.split() }} => B ['a', 'b']
      {% set n = 1 %}{% set s = namespace(n=1) %}{% for i in range(3) %}{% set n = 5 %}{% set s.n = s.n + i %}{% endfor %}{{ n }}{{ s.n }} => 14
      {% for k, v in r | dictsort if v %}{{ k }}{{ ',' if not loop.last }}{% else %}none{% endfor %} => a,b
      {% for i in range(9) %}{% if i is odd %}{% continue %}{% elif i > 4 %}{% break %}{% endif %}{{ i }}{% endfor %} => 024
      {% macro f(n, end='!') %}{{ n ~ f(n - 1, end=end) if n else end }}{% endmacro %}{{ f(2, '?') }} => 21?
      {{ [{'k': {'v': 1}}, {'k': {'v': 2}}] | selectattr('k.v', '>', 1) | map(attribute='k') | list }} => [{'v': 2}]
      {% set t %}{% raw %}{{ x }}{% endraw %}{% endset %}{{ t }}{# no #} {{ strftime_now('%d %b %Y') }} => {{ x }} 26 Jul 2024
      {{ r.class }}{{ r.a.bytes }}{{ r.get('c', 'absent') }} => absent
      """)
  void rendersAsPythonDoes(String source, String text) throws IOException {
    assertThat(render(source)).isEqualTo(text);
  }

  @Test
  void blocksTakeTheirIndentAndLineEndWithThem() throws IOException {
    assertThat(
            render(
                "  {% if true %}\r\n  {{ 1 }}\n  {%+ endif %}\n \n{{- [[], 2] | tojson(indent=1) -}} \n.\n"))
        .isEqualTo("  1\n  [\n [],\n 2\n].");
  }

  @ParameterizedTest
  @CsvSource(
      delimiterString = " => ",
      quoteCharacter = '`',
      textBlock =
          """
      {% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %} => limit
      {{ 'x' * 2000000000 }} => limit
      {% set s = namespace(v='x') %}{% for i in range(99) %}{% set s.v = s.v ~ s.v %}{% endfor %} => limit
      {% set s = namespace(v=[]) %}{% for i in range(99) %}{% set s.v = [s.v, s.v] %}{% endfor %}{{ s.v == s.v }} => limit
      {% macro f() %}{{ f() }}{% endmacro %}{{ f() }} => without end
      {% include 'other.jinja' %} => the tag include
      {{ r.a.getClass() }} => no method getClass
      {{ r.c.d }} => undefined
      {{ 1 // 0 }} => arithmetic
      {{ raise_exception('Roles must alternate') }} => 'Roles must alternate', on its line 1
      {% if true %} => expected endif
      {{ 'open }} => not closed
      """)
  void refusesWithTheCause(String source, String cause) {
    assertThatThrownBy(() -> render(source))
        .isInstanceOf(JinjaException.class)
        .hasMessageContaining(cause);
  }
}
