package io.zero4j.trainer.data.jinja;

import io.zero4j.trainer.data.jinja.JinjaExpressions.Formula;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;

/** Parses statements. There is none that loads another template. */
final class JinjaStatements {
  /** How a statement ends. */
  enum Flow {
    ON,
    BREAK,
    CONTINUE
  }

  @FunctionalInterface
  interface Statement {
    Flow run(JinjaScope scope);
  }

  private final JinjaLexer tokens;
  private final JinjaExpressions expressions;

  JinjaStatements(JinjaLexer tokens) {
    this.tokens = tokens;
    expressions = new JinjaExpressions(tokens);
  }

  Statement template() {
    return until();
  }

  /** The statements up to one of these tags, whose name is left to be taken. */
  private Statement until(String... ends) {
    List<Statement> body = new ArrayList<>();
    while (!(tokens.sees(0, "{%") && tokens.sees(1, ends))
        && tokens.peek().type() != JinjaLexer.Type.END) {
      body.add(located(tokens.peek().line(), statement()));
    }
    if (ends.length > 0 && !tokens.accept("{%")) {
      throw tokens.unexpected(ends[ends.length - 1]);
    }
    return scope -> {
      for (Statement statement : body) {
        Flow flow = statement.run(scope);
        if (flow != Flow.ON) {
          return flow;
        }
      }
      return Flow.ON;
    };
  }

  /** The rest of a tag, the statements after it, and the name of the tag that ends them. */
  private Statement body(String end) {
    tokens.expect("%}");
    Statement body = until(end);
    tokens.expect(end);
    return body;
  }

  private static Statement located(int line, Statement statement) {
    return scope -> {
      try {
        scope.python().step();
        return statement.run(scope);
      } catch (JinjaException e) {
        throw e.at(line);
      } catch (ArithmeticException e) {
        throw new JinjaException("its arithmetic fails (" + e.getMessage() + ")").at(line);
      }
    };
  }

  private static Statement plain(Consumer<JinjaScope> action) {
    return scope -> {
      action.accept(scope);
      return Flow.ON;
    };
  }

  private Statement statement() {
    if (tokens.accept("{{")) {
      Formula value = expressions.tuple();
      tokens.expect("}}");
      return plain(scope -> scope.write(scope.python().str(value.in(scope))));
    }
    if (!tokens.accept("{%")) {
      String text = tokens.take().text();
      return plain(scope -> scope.write(text));
    }
    int line = tokens.peek().line();
    String tag = tokens.name();
    Statement statement =
        switch (tag) {
          case "if" -> condition();
          case "for" -> loop();
          case "set" -> assignment();
          case "macro" -> macro();
          case "filter" -> filter();
          case "generation" -> generation();
          case "break" -> _ -> Flow.BREAK;
          case "continue" -> _ -> Flow.CONTINUE;
          default ->
              throw new JinjaException("the tag " + tag + " is out of place, or not supported")
                  .at(line);
        };
    tokens.expect("%}");
    return statement;
  }

  private Statement condition() {
    Formula test = expressions.tuple();
    tokens.expect("%}");
    Statement then = until("elif", "else", "endif");
    Statement otherwise = tokens.accept("elif") ? condition() : otherwise("endif");
    return scope -> (Python.truth(test.in(scope)) ? then : otherwise).run(scope);
  }

  private Statement otherwise(String end) {
    if (tokens.accept("else")) {
      return body(end);
    }
    tokens.expect(end);
    return _ -> Flow.ON;
  }

  private Statement loop() {
    BiConsumer<JinjaScope, Object> target = target();
    tokens.expect("in");
    Formula sequence = expressions.or();
    Formula filter = tokens.accept("if") ? expressions.expression() : _ -> true;
    tokens.expect("%}");
    Statement body = until("else", "endfor");
    Statement otherwise = otherwise("endfor");
    return scope -> {
      List<Object> items = new ArrayList<>();
      for (Object item : scope.python().items(sequence.in(scope))) {
        JinjaScope inner = scope.inner();
        target.accept(inner, item);
        if (Python.truth(filter.in(inner))) {
          items.add(item);
        }
      }
      for (int index = 0; index < items.size(); index++) {
        JinjaScope inner = scope.inner();
        target.accept(inner, items.get(index));
        inner.set("loop", new Python.Loop(items, index));
        int start = scope.position();
        Flow flow = body.run(inner);
        scope.markLoop(items.get(index), start);
        if (flow == Flow.BREAK) {
          break;
        }
      }
      return items.isEmpty() ? otherwise.run(scope) : Flow.ON;
    };
  }

  /** A name, a namespace's attribute, or several names to unpack into. */
  private BiConsumer<JinjaScope, Object> target() {
    boolean bracketed = tokens.accept("(");
    List<String> names = new ArrayList<>(List.of(tokens.name()));
    if (tokens.accept(".")) {
      String attribute = tokens.name();
      return (scope, value) -> {
        if (!(scope.get(names.getFirst()) instanceof Python.Namespace namespace)) {
          throw new JinjaException(names.getFirst() + " is no namespace");
        }
        namespace.attributes.put(attribute, value);
      };
    }
    while (tokens.accept(",")) {
      names.add(tokens.name());
    }
    if (bracketed) {
      tokens.expect(")");
    }
    return (scope, value) -> {
      List<?> values = names.size() == 1 ? List.of(value) : scope.python().items(value);
      if (values.size() != names.size()) {
        throw new JinjaException(values.size() + " values cannot be unpacked into " + names);
      }
      IntStream.range(0, names.size()).forEach(i -> scope.set(names.get(i), values.get(i)));
    };
  }

  private Statement assignment() {
    BiConsumer<JinjaScope, Object> target = target();
    Formula value = tokens.accept("=") ? expressions.tuple() : captured(body("endset"));
    return plain(scope -> target.accept(scope, value.in(scope)));
  }

  private static Formula captured(Statement body) {
    return scope -> {
      JinjaScope inner = scope.capturing();
      body.run(inner);
      return inner.rendered().text();
    };
  }

  private Statement filter() {
    UnaryOperator<Formula> filter = expressions.filter();
    Formula value = filter.apply(captured(body("endfilter")));
    return plain(scope -> scope.write(scope.python().str(value.in(scope))));
  }

  private Statement macro() {
    String name = tokens.name();
    Map<String, Formula> defaults = new LinkedHashMap<>();
    tokens.expect("(");
    expressions.each(
        ")",
        () ->
            defaults.put(
                tokens.name(),
                tokens.accept("=") ? expressions.expression() : _ -> Python.Nothing.UNDEFINED));
    Formula body = captured(body("endmacro"));
    return plain(
        scope -> {
          Python.Function macro =
              call -> {
                JinjaScope inner = scope.inner();
                int position = 0;
                for (Map.Entry<String, Formula> each : defaults.entrySet()) {
                  scope.python().step();
                  inner.set(
                      each.getKey(),
                      call.get(position++, each.getKey(), each.getValue().in(inner)));
                }
                return body.in(inner);
              };
          scope.set(name, macro);
        });
  }

  private Statement generation() {
    Statement body = body("endgeneration");
    return scope -> {
      int start = scope.position();
      Flow flow = body.run(scope.inner());
      scope.markGenerated(start);
      return flow;
    };
  }
}
