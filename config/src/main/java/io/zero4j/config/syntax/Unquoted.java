package io.zero4j.config.syntax;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.BooleanNode;
import com.fasterxml.jackson.databind.node.NullNode;
import com.fasterxml.jackson.databind.node.TextNode;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;

/** Text without quotes, which may be how Python or YAML spells another value. Its key decides. */
public final class Unquoted extends TextNode {
  private static final long serialVersionUID = 1;

  Unquoted(String text) {
    super(text);
  }

  /** The flag, null, number, list or object that it may stand for. */
  public Optional<SyntaxNode> reading() {
    String word = textValue().strip();
    // In lower case, none is the name of a device.
    return switch (word.equals("None") ? "null" : word.toLowerCase(Locale.ROOT)) {
      case "true", "yes", "on" -> leaf(BooleanNode.TRUE);
      case "false", "no", "off" -> leaf(BooleanNode.FALSE);
      case "null", "~" -> leaf(NullNode.instance);
      default ->
          word.startsWith("[") || word.startsWith("{")
              ? Yaml.flow(word)
              : Yaml.number(word).flatMap(Unquoted::leaf);
    };
  }

  private static Optional<SyntaxNode> leaf(JsonNode value) {
    return Optional.of(new SyntaxNode(value, 1, Map.of()));
  }
}
