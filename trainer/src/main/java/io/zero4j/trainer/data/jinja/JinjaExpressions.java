package io.zero4j.trainer.data.jinja;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;

/** Parses expressions, from the loosest operator to the tightest. */
final class JinjaExpressions {
  private static final List<List<String>> ARITHMETIC =
      List.of(List.of("+", "-"), List.of("~"), List.of("*", "/", "//", "%"), List.of("**"));
  private static final Formula NONE = _ -> Python.Nothing.NONE;

  /** A parsed expression. */
  @FunctionalInterface
  interface Formula {
    Object in(JinjaScope scope);
  }

  private record Arguments(List<Formula> positional, Map<String, Formula> named) {
    static final Arguments EMPTY = new Arguments(List.of(), Map.of());

    JinjaCall in(JinjaScope scope) {
      Map<String, Object> values = new LinkedHashMap<>();
      named.forEach((name, value) -> values.put(name, value.in(scope)));
      return new JinjaCall(all(positional, scope), values);
    }
  }

  private final JinjaLexer tokens;

  JinjaExpressions(JinjaLexer tokens) {
    this.tokens = tokens;
  }

  private static List<Object> all(List<Formula> items, JinjaScope scope) {
    return items.stream().map(item -> item.in(scope)).toList();
  }

  /** Parses items between commas, and then {@code end}. */
  void each(String end, Runnable item) {
    while (!tokens.accept(end)) {
      item.run();
      if (!tokens.accept(",")) {
        tokens.expect(end);
        return;
      }
    }
  }

  /** One expression, or several between commas. A tuple is a list here. */
  Formula tuple() {
    Formula first = expression();
    if (!tokens.sees(0, ",")) {
      return first;
    }
    List<Formula> items = new ArrayList<>(List.of(first));
    while (tokens.accept(",") && !tokens.sees(0, ")", "%}", "}}")) {
      items.add(expression());
    }
    return scope -> all(items, scope);
  }

  Formula expression() {
    Formula value = or();
    if (!tokens.accept("if")) {
      return value;
    }
    Formula test = or();
    Formula otherwise = tokens.accept("else") ? expression() : _ -> Python.Nothing.UNDEFINED;
    return scope -> (Python.truth(test.in(scope)) ? value : otherwise).in(scope);
  }

  Formula or() {
    return shortCircuit("or", true, () -> shortCircuit("and", false, this::not));
  }

  private Formula shortCircuit(String operator, boolean decisive, Supplier<Formula> operand) {
    Formula left = operand.get();
    if (!tokens.accept(operator)) {
      return left;
    }
    Formula right = shortCircuit(operator, decisive, operand);
    return scope -> {
      Object value = left.in(scope);
      return Python.truth(value) == decisive ? value : right.in(scope);
    };
  }

  private Formula not() {
    return tokens.accept("not") ? negated(not()) : comparison(arithmetic(0));
  }

  private static Formula negated(Formula operand) {
    return scope -> {
      scope.python().step();
      return !Python.truth(operand.in(scope));
    };
  }

  private boolean seesComparison() {
    return tokens.sees(0, "==", "!=", "<", "<=", ">", ">=", "in")
        || (tokens.sees(0, "not") && tokens.sees(1, "in"));
  }

  private Formula comparison(Formula left) {
    if (!seesComparison()) {
      return left;
    }
    boolean wanted = !tokens.accept("not");
    String operator = tokens.take().text();
    Formula right = arithmetic(0);
    Formula rest = seesComparison() ? comparison(right) : _ -> true;
    return scope ->
        scope.python().holds(operator, left.in(scope), right.in(scope)) == wanted
            && Python.truth(rest.in(scope));
  }

  private Formula arithmetic(int level) {
    if (level == ARITHMETIC.size()) {
      return filtered(signed());
    }
    Formula value = arithmetic(level + 1);
    while (tokens.sees(0, ARITHMETIC.get(level).toArray(String[]::new))) {
      String operator = tokens.take().text();
      Formula left = value;
      Formula right = arithmetic(level + 1);
      value = scope -> scope.python().apply(operator, left.in(scope), right.in(scope));
    }
    return value;
  }

  private Formula signed() {
    if (!tokens.sees(0, "-", "+")) {
      return postfixed(primary());
    }
    String sign = tokens.take().text();
    Formula operand = signed();
    return scope -> scope.python().apply(sign, 0L, operand.in(scope));
  }

  private Formula filtered(Formula value) {
    if (tokens.accept("|")) {
      return filtered(filter().apply(value));
    }
    if (!tokens.accept("is")) {
      return value;
    }
    boolean wanted = !tokens.accept("not");
    String name = tokens.name();
    boolean bare =
        tokens.peek().type() == JinjaLexer.Type.STRING
            || tokens.seesNumber()
            || tokens.sees(0, "[", "{")
            || (tokens.seesName() && !tokens.sees(0, "else", "or", "and", "if", "is", "in", "not"));
    Arguments arguments =
        bare ? new Arguments(List.of(postfixed(primary())), Map.of()) : arguments();
    return filtered(
        scope ->
            JinjaFilters.test(scope.python(), name, value.in(scope), arguments.in(scope))
                == wanted);
  }

  /** A filter's name and arguments, to be applied to a value. */
  UnaryOperator<Formula> filter() {
    String name = tokens.name();
    Arguments arguments = arguments();
    return value ->
        scope -> JinjaFilters.apply(scope.python(), name, value.in(scope), arguments.in(scope));
  }

  private Arguments arguments() {
    if (!tokens.accept("(")) {
      return Arguments.EMPTY;
    }
    Arguments arguments = new Arguments(new ArrayList<>(), new LinkedHashMap<>());
    each(
        ")",
        () -> {
          if (tokens.sees(1, "=")) {
            String name = tokens.name();
            tokens.expect("=");
            arguments.named.put(name, expression());
          } else {
            arguments.positional.add(expression());
          }
        });
    return arguments;
  }

  private Formula postfixed(Formula value) {
    if (tokens.accept(".")) {
      Object key = tokens.seesNumber() ? number() : tokens.name();
      if (!tokens.sees(0, "(")) {
        return postfixed(scope -> scope.python().member(value.in(scope), key));
      }
      Arguments arguments = arguments();
      return postfixed(
          scope ->
              JinjaFunctions.method(
                  scope.python(), value.in(scope), key.toString(), arguments.in(scope)));
    }
    if (tokens.sees(0, "(")) {
      Arguments arguments = arguments();
      return postfixed(
          scope -> {
            if (value.in(scope) instanceof Python.Function function) {
              return function.call(arguments.in(scope));
            }
            throw new JinjaException("it calls something that is no function");
          });
    }
    return tokens.accept("[") ? postfixed(subscript(value)) : value;
  }

  private Formula subscript(Formula value) {
    Formula start = bound();
    if (tokens.accept("]")) {
      return scope -> scope.python().member(value.in(scope), start.in(scope));
    }
    tokens.expect(":");
    Formula end = bound();
    Formula step = tokens.accept(":") ? bound() : NONE;
    tokens.expect("]");
    return scope ->
        scope.python().slice(value.in(scope), start.in(scope), end.in(scope), step.in(scope));
  }

  private Formula bound() {
    return tokens.sees(0, ":", "]") ? NONE : expression();
  }

  private Formula primary() {
    Formula atom = atom();
    return scope -> {
      scope.python().step();
      return atom.in(scope);
    };
  }

  private Formula atom() {
    if (tokens.peek().type() == JinjaLexer.Type.STRING) {
      StringBuilder joined = new StringBuilder();
      while (tokens.peek().type() == JinjaLexer.Type.STRING) {
        joined.append(tokens.take().text());
      }
      String text = joined.toString();
      return _ -> text;
    }
    if (tokens.seesNumber()) {
      Object number = number();
      return _ -> number;
    }
    if (tokens.accept("(")) {
      Formula inner = tokens.sees(0, ")") ? _ -> List.of() : tuple();
      tokens.expect(")");
      return inner;
    }
    List<Formula> items = new ArrayList<>();
    if (tokens.accept("[")) {
      each("]", () -> items.add(expression()));
      return scope -> all(items, scope);
    }
    if (tokens.accept("{")) {
      return dict();
    }
    String name = tokens.name();
    return switch (name) {
      case "true", "True" -> _ -> true;
      case "false", "False" -> _ -> false;
      case "none", "None" -> NONE;
      default -> scope -> scope.get(name);
    };
  }

  private Formula dict() {
    Map<Formula, Formula> entries = new LinkedHashMap<>();
    each(
        "}",
        () -> {
          Formula key = expression();
          tokens.expect(":");
          entries.put(key, expression());
        });
    return scope -> {
      Map<Object, Object> dict = new LinkedHashMap<>();
      entries.forEach((key, value) -> dict.put(scope.python().key(key.in(scope)), value.in(scope)));
      return dict;
    };
  }

  private Object number() {
    String text = tokens.take().text();
    return text.matches("\\d{1,18}") ? (Object) Long.valueOf(text) : (Object) Double.valueOf(text);
  }
}
