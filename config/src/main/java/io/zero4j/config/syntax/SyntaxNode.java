package io.zero4j.config.syntax;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Map;

/**
 * A parsed value.
 *
 * @param line of its key, from 1
 * @param members of an object, in the order written; empty for any other value
 */
public record SyntaxNode(JsonNode json, int line, Map<String, SyntaxNode> members) {}
