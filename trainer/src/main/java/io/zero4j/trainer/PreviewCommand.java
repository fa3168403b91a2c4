package io.zero4j.trainer;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.node.TextNode;
import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.data.Corpus;
import io.zero4j.trainer.data.Row;
import io.zero4j.trainer.data.Rows;
import io.zero4j.trainer.data.TextCodec;
import io.zero4j.trainer.job.TrainingJob;
import java.io.PrintWriter;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code zero4j preview}. It opens the data just as training does, and refuses the same. */
@Command(
    name = "preview",
    description = "Shows the first rows of a job's data as the model will see them.",
    footer = {
      "  zero4j preview examples/fine-tune.yaml",
      "  zero4j preview job.json --rows 100 --json"
    })
final class PreviewCommand extends ConsoleCommand {
  /** What a terminal would obey or hide, and JSON leaves as it is. */
  private static final Pattern UNSEEN =
      Pattern.compile("[\\p{Cc}\\p{Cf}\\p{Zl}\\p{Zp}&&[\\x00-\\uffff]]");

  @Mixin private JobFiles files = new JobFiles();

  @Option(names = "--rows", paramLabel = "N", description = "The rows to show; by default 3.")
  private int most = 3;

  @Option(names = "--json", description = "Prints the ids, and whether each counts, as JSON.")
  private boolean json;

  @Override
  public Integer call() {
    if (most < 1) {
      throw new BadInputException("--rows must be at least 1, not " + most);
    }
    Job job = files.read().job();
    PrintWriter out = out();
    try (Corpus data = Corpus.open(job, TrainingJob.modelOf(job))) {
      data.check();
      data.notes().forEach(err()::println);
      err().flush();
      Rows rows = data.samples().rows();
      out.print(json ? "{\"rows\": [\n" : "");
      for (long index = 0; index < Math.min(most, rows.count()); index++) {
        Row row = rows.row(index);
        out.print(
            json ? (index > 0 ? ",\n" : "") + json(row) : text(index, row, data.samples().codec()));
      }
      out.print(json ? "\n]}\n" : "");
    }
    out.flush();
    return 0;
  }

  private static ObjectNode json(Row row) {
    ObjectNode node = JsonNodeFactory.instance.objectNode();
    int[] ids = row.ids();
    Arrays.stream(ids).forEach(node.putArray("ids")::add);
    ArrayNode counted = node.putArray("counted");
    IntStream.range(0, ids.length).forEach(position -> counted.add(row.counts(position)));
    return node;
  }

  /** A line for each run of tokens that count, and for each that do not. */
  private static String text(long index, Row row, Optional<TextCodec> codec) {
    int[] ids = row.ids();
    StringBuilder text =
        new StringBuilder(
            "\nRow %s: %s tokens, of which the loss counts %s\n"
                .formatted(
                    index + 1,
                    ids.length,
                    IntStream.range(0, ids.length).filter(row::counts).count()));
    int from = 0;
    for (int to = 1; to <= ids.length; to++) {
      if (to == ids.length || row.counts(to) != row.counts(from)) {
        text.append(row.counts(from) ? "  counted  " : "  context  ")
            .append(
                codec.isPresent()
                    ? quoted(decode(codec.get(), ids, from, to))
                    : Arrays.toString(Arrays.copyOfRange(ids, from, to)))
            .append('\n');
        from = to;
      }
    }
    return text.toString();
  }

  /** Decoded behind the ids before them, on which a leading space may depend. */
  private static String decode(TextCodec codec, int[] ids, int from, int to) {
    String before = codec.decode(Arrays.copyOf(ids, from));
    String whole = codec.decode(Arrays.copyOf(ids, to));
    return whole.startsWith(before)
        ? whole.substring(before.length())
        : codec.decode(Arrays.copyOfRange(ids, from, to));
  }

  private static String quoted(String text) {
    return UNSEEN
        .matcher(TextNode.valueOf(text).toString())
        .replaceAll(found -> "\\\\u" + HexFormat.of().toHexDigits(found.group().charAt(0)));
  }
}
