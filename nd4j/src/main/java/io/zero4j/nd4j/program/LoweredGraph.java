package io.zero4j.nd4j.program;

import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import java.util.List;
import java.util.Map;

/**
 * A described pass, before any rewrite.
 *
 * @param feeds what fills each input, by its name
 * @param outputs those that the result holds end to end for each sample, unless it is a loss
 */
public record LoweredGraph(Value result, Map<String, Feed> feeds, List<Shape> outputs) {}
