package io.zero4j.trainer.job;

import io.zero4j.config.Job;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.launch.Hardware;
import java.io.PrintWriter;
import java.util.Locale;

/** What a run says before it starts: what it trains, where, and on how much data. */
public final class StartBanner {
  private StartBanner() {}

  public static void print(
      TrainingJob job, Hardware hardware, Samples samples, PrintWriter console) {
    job.resolved().report().warnings().forEach(warning -> console.println("warning: " + warning));
    if (job.adapter().isPresent() && job.startingFolder().isEmpty()) {
      console.println(
          "warning: the base under this adapter has fresh weights, which are not saved: to fine-tune a model, name it in model.path");
    }
    long trained = job.trainableCount();
    console.printf(
        Locale.ROOT,
        "Training %s%,d parameters in %s at stage %d, with %d %s on %s%s%n",
        trained < job.model().parameterCount()
            ? String.format(Locale.ROOT, "%,d of ", trained)
            : "",
        job.model().parameterCount(),
        job.type(),
        job.stage(),
        job.ranks(),
        job.ranks() == 1 ? "rank" : "ranks",
        hardware.device(),
        hardware.reason());
    Job sections = job.config().job();
    if (sections.data().format() != Job.Format.RANDOM) {
      double epochs = (double) sections.train().steps() * job.batch().global() / samples.perEpoch();
      console.printf(
          Locale.ROOT,
          "Data: %,d samples of %d tokens, for %.2f epochs%n",
          samples.perEpoch(),
          job.sequenceLength(),
          epochs);
    }
    job.resolved().report().notes().forEach(console::println);
    console.flush();
  }
}
