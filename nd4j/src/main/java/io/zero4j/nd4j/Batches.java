package io.zero4j.nd4j;

import io.zero4j.engine.Rank;
import io.zero4j.nd4j.sampler.BatchSampler;
import io.zero4j.runtime.BadInputException;
import java.io.Serializable;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.DataSetPreProcessor;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.MultiDataSetPreProcessor;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.indexing.NDArrayIndex;

/**
 * Deals data out to ranks. Every rank passes an iterator of its own over the same batches, in the
 * same order. A rank that gets no rows in some turn gets an empty batch, which the wrappers take;
 * the step is then that of one batch holding the other ranks' rows.
 *
 * <p>Sources that differ, or one that ranks share, would lose rows. A wrapper then throws {@link
 * BadInputException} on all ranks, before it fits the batch.
 */
public final class Batches {
  private Batches() {}

  /**
   * Gives each rank a run of every batch's rows, so that training is that of one rank on the
   * source.
   */
  public static DataSetIterator split(DataSetIterator source, Rank rank) {
    return new Single(
        source, new BatchSampler<>(source, each -> rows(each.next(), rank), DataSet::new, rank));
  }

  /** As {@link #split(DataSetIterator, Rank)}, for batches of several arrays. */
  public static MultiDataSetIterator split(MultiDataSetIterator source, Rank rank) {
    return new Multiple(
        source,
        new BatchSampler<>(
            source,
            each -> rows(each.next(), rank),
            org.nd4j.linalg.dataset.MultiDataSet::new,
            rank));
  }

  /** Gives whole batches to the ranks in turn, so that a step holds as many as there are ranks. */
  public static DataSetIterator deal(DataSetIterator source, Rank rank) {
    return new Single(
        source, new BatchSampler<>(source, each -> turn(each, rank), DataSet::new, rank));
  }

  /** As {@link #deal(DataSetIterator, Rank)}, for batches of several arrays. */
  public static MultiDataSetIterator deal(MultiDataSetIterator source, Rank rank) {
    return new Multiple(
        source,
        new BatchSampler<>(
            source, each -> turn(each, rank), org.nd4j.linalg.dataset.MultiDataSet::new, rank));
  }

  /**
   * Passes on the batches of a rank that has data of its own, and refuses a source that ranks
   * share. Only SameDiff needs this, since it hides its iterator from the wrapper.
   */
  public static DataSetIterator own(DataSetIterator source, Rank rank) {
    return new Single(
        source, new BatchSampler<>(source, Batches::whole, DataSet::new, rank).ofOwnData());
  }

  /** As {@link #own(DataSetIterator, Rank)}, for batches of several arrays. */
  public static MultiDataSetIterator own(MultiDataSetIterator source, Rank rank) {
    return new Multiple(
        source,
        new BatchSampler<>(source, Batches::whole, org.nd4j.linalg.dataset.MultiDataSet::new, rank)
            .ofOwnData());
  }

  private static <T> Optional<T> whole(Iterator<T> source) {
    return Optional.of(source.next());
  }

  /**
   * Lets each rank's source augment the same rows in its own way. Only the sizes of the batches are
   * then compared, so the caller answers for their order.
   *
   * @param dealt an unused iterator of this class, which is returned
   */
  public static <I extends Iterator<?>> I augmented(I dealt) {
    if (!(dealt instanceof Dealt<?> own)) {
      throw new BadInputException("Batches.augmented takes the result of Batches.split or deal");
    }
    own.sampler.allowAugmentation();
    return dealt;
  }

  private static <T> Optional<T> turn(Iterator<T> source, Rank rank) {
    T mine = null;
    for (int index = 0; index < rank.count() && source.hasNext(); index++) {
      T batch = source.next();
      if (index == rank.index()) {
        // A prefetching source reuses a batch's memory once later ones are read.
        if (batch instanceof DataSet single) {
          single.detach();
        } else if (batch instanceof MultiDataSet multiple) {
          multiple.detach();
        }
        mine = batch;
      }
    }
    return Optional.ofNullable(mine);
  }

  private static Optional<DataSet> rows(DataSet batch, Rank rank) {
    return Run.of(batch.numExamples(), rank)
        .map(
            run -> {
              DataSet part =
                  new DataSet(
                      run.cut(batch.getFeatures()),
                      run.cut(batch.getLabels()),
                      run.cut(batch.getFeaturesMaskArray()),
                      run.cut(batch.getLabelsMaskArray()));
              part.setExampleMetaData(run.cut(batch.getExampleMetaData()));
              return part;
            });
  }

  private static Optional<MultiDataSet> rows(MultiDataSet batch, Rank rank) {
    return Run.of(batch.getFeatures() == null ? 0 : batch.getFeatures(0).size(0), rank)
        .map(
            run ->
                new org.nd4j.linalg.dataset.MultiDataSet(
                    run.cut(batch.getFeatures()),
                    run.cut(batch.getLabels()),
                    run.cut(batch.getFeaturesMaskArrays()),
                    run.cut(batch.getLabelsMaskArrays()),
                    run.cut(batch.getExampleMetaData())));
  }

  /** One rank's rows. The first ranks take the odd ones. */
  private record Run(long first, long end) {
    static Optional<Run> of(long rows, Rank rank) {
      long each = rows / rank.count();
      long odd = rows % rank.count();
      long first = rank.index() * each + Math.min(rank.index(), odd);
      long count = each + (rank.index() < odd ? 1 : 0);
      return count == 0 ? Optional.empty() : Optional.of(new Run(first, first + count));
    }

    @Nullable INDArray cut(@Nullable INDArray array) {
      return array == null
          ? null
          : array.get(NDArrayIndex.interval(first, end)).dup(array.ordering());
    }

    @Nullable INDArray @Nullable [] cut(INDArray @Nullable [] arrays) {
      if (arrays == null) {
        return null;
      }
      @Nullable INDArray[] parts = new INDArray[arrays.length];
      for (int i = 0; i < arrays.length; i++) {
        parts[i] = cut(arrays[i]);
      }
      return parts;
    }

    @Nullable List<Serializable> cut(@Nullable List<Serializable> rows) {
      return rows == null ? null : rows.subList((int) first, (int) end);
    }
  }

  /** What the two kinds of iterator share. */
  abstract static class Dealt<T> implements Iterator<T> {
    private final BatchSampler<T> sampler;
    private final Runnable resetSource;

    Dealt(BatchSampler<T> sampler, Runnable resetSource) {
      this.sampler = sampler;
      this.resetSource = resetSource;
    }

    @Override
    public boolean hasNext() {
      return sampler.hasNext();
    }

    @Override
    public T next() {
      return sampler.next();
    }

    public T next(int rows) {
      throw new BadInputException(
          "next(" + rows + ") is not supported on dealt batches: set the size in their source");
    }

    /** DL4J's prefetching cannot carry empty batches; the source may prefetch by itself. */
    public boolean asyncSupported() {
      return false;
    }

    public void reset() {
      resetSource.run();
      sampler.reset();
    }
  }

  private static final class Single extends Dealt<DataSet> implements DataSetIterator {
    private final DataSetIterator source;

    Single(DataSetIterator source, BatchSampler<DataSet> sampler) {
      super(sampler, source::reset);
      this.source = source;
    }

    @Override
    public int inputColumns() {
      return source.inputColumns();
    }

    @Override
    public int totalOutcomes() {
      return source.totalOutcomes();
    }

    @Override
    public boolean resetSupported() {
      return source.resetSupported();
    }

    @Override
    public int batch() {
      return source.batch();
    }

    @Override
    public void setPreProcessor(DataSetPreProcessor preProcessor) {
      source.setPreProcessor(preProcessor);
    }

    @Override
    public DataSetPreProcessor getPreProcessor() {
      return source.getPreProcessor();
    }

    @Override
    public List<String> getLabels() {
      return source.getLabels();
    }
  }

  private static final class Multiple extends Dealt<MultiDataSet> implements MultiDataSetIterator {
    private final MultiDataSetIterator source;

    Multiple(MultiDataSetIterator source, BatchSampler<MultiDataSet> sampler) {
      super(sampler, source::reset);
      this.source = source;
    }

    @Override
    public boolean resetSupported() {
      return source.resetSupported();
    }

    @Override
    public void setPreProcessor(MultiDataSetPreProcessor preProcessor) {
      source.setPreProcessor(preProcessor);
    }

    @Override
    public MultiDataSetPreProcessor getPreProcessor() {
      return source.getPreProcessor();
    }
  }
}
