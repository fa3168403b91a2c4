package io.zero4j.trainer.output;

import io.zero4j.runtime.memory.Sizes;
import java.time.Duration;
import me.tongfei.progressbar.ProgressBar;
import me.tongfei.progressbar.ProgressBarBuilder;
import me.tongfei.progressbar.ProgressBarStyle;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Shows the way through many bytes: as a bar on a terminal, and as a rare line anywhere else. */
public final class ByteProgress implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(ByteProgress.class);
  private static final long MIB = 1 << 20;
  private static final long NANOS_PER_LINE = Duration.ofSeconds(10).toNanos();

  private final String task;
  private final long totalBytes;
  private final @Nullable ProgressBar bar;
  private long doneBytes;
  private long lastLineNanos = System.nanoTime();

  public ByteProgress(String task, long totalBytes) {
    this.task = task;
    this.totalBytes = totalBytes;
    bar =
        totalBytes > MIB && TrainingProgress.errorsGoToTerminal()
            ? new ProgressBarBuilder()
                .setTaskName(task)
                .setInitialMax(totalBytes)
                .setUnit(" MiB", MIB)
                .setStyle(ProgressBarStyle.ASCII)
                .setUpdateIntervalMillis(200)
                .build()
            : null;
  }

  public void add(long bytes) {
    doneBytes += bytes;
    if (bar != null) {
      bar.stepTo(doneBytes);
    } else if (System.nanoTime() - lastLineNanos > NANOS_PER_LINE) {
      lastLineNanos = System.nanoTime();
      LOG.info("{}: {} of {}", task, Sizes.format(doneBytes), Sizes.format(totalBytes));
    }
  }

  @Override
  public void close() {
    if (bar != null) {
      bar.close();
    }
  }
}
