package io.zero4j.nd4j.program;

import io.zero4j.runtime.BadInputException;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.StringJoiner;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;

/** The sizes of one sample in each array of a batch. */
public record BatchShape(Map<BatchArray, List<Integer>> arrays) {
  /** Throws {@link BadInputException} if the arrays do not all have the same rows. */
  static BatchShape of(MultiDataSet batch) {
    Map<BatchArray, List<Integer>> arrays = new LinkedHashMap<>();
    for (BatchArray.Kind kind : BatchArray.Kind.values()) {
      INDArray[] all = kind.of(batch);
      for (int index = 0; all != null && index < all.length; index++) {
        if (all[index] == null) {
          continue;
        }
        BatchArray array = new BatchArray(kind, index);
        if (all[index].rank() == 0 || all[index].size(0) != rowsOf(batch)) {
          throw new BadInputException(
              array + " must have the " + rowsOf(batch) + " rows of the features");
        }
        arrays.put(
            array, Arrays.stream(all[index].shape()).skip(1).mapToObj(Math::toIntExact).toList());
      }
    }
    return new BatchShape(arrays);
  }

  /** Null stands for a batch without rows. */
  static int rowsOf(@Nullable MultiDataSet batch) {
    return batch == null ? 0 : Math.toIntExact(batch.getFeatures(0).size(0));
  }

  public boolean has(BatchArray array) {
    return arrays.containsKey(array);
  }

  public List<Integer> sizes(BatchArray array) {
    return Objects.requireNonNull(arrays.get(array));
  }

  public long count(BatchArray.Kind kind) {
    return arrays.keySet().stream().filter(array -> array.kind() == kind).count();
  }

  /** For other ranks: for each array its kind, its index and its sizes. */
  String text() {
    StringJoiner text = new StringJoiner(";");
    arrays.forEach(
        (array, sizes) ->
            text.add(
                array.kind()
                    + " "
                    + array.index()
                    + sizes.stream().map(size -> " " + size).collect(Collectors.joining())));
    return text.toString();
  }

  static BatchShape parse(String text) {
    Map<BatchArray, List<Integer>> arrays = new LinkedHashMap<>();
    for (String line : text.split(";", -1)) {
      String[] words = line.split(" ", -1);
      arrays.put(
          new BatchArray(BatchArray.Kind.valueOf(words[0]), Integer.parseInt(words[1])),
          Arrays.stream(words).skip(2).map(Integer::valueOf).toList());
    }
    return new BatchShape(arrays);
  }
}
