package io.zero4j.trainer;

import io.zero4j.config.Context;
import io.zero4j.config.Job;
import io.zero4j.config.Report;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.trainer.job.DryRun;
import io.zero4j.trainer.job.TrainingJob;
import java.io.PrintWriter;
import java.util.List;
import java.util.Objects;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code zero4j check}. It prints its report even when it then refuses the config. */
@Command(
    name = "check",
    description = "Shows what each key of a config will do. Trains nothing.",
    footer = {
      "  zero4j check ds_config.json",
      "  zero4j check job.json ds_config.json --ranks 8 --device cuda",
      "  zero4j check job.json --json"
    })
final class CheckCommand extends ConsoleCommand {
  @Mixin private JobArguments arguments = new JobArguments();

  @Option(
      names = "--device",
      paramLabel = "auto|cpu|cuda",
      description = "The device to check for, which this machine need not have.")
  private Job.@Nullable DeviceChoice device;

  @Option(names = "--json", description = "Prints the report as JSON.")
  private boolean json;

  @Override
  public Integer call() {
    ZeroConfig config = arguments.read();
    Job job = config.job();
    Context context =
        arguments.expectedContext(
            config,
            Objects.requireNonNullElse(device, job.device()),
            OptionalLong.empty(),
            job.hasModel() ? Context.Use.JOB : Context.Use.PART_OF_JOB);
    Report report = config.review(context);
    CheckOutput output = new CheckOutput(context, report, List.of());
    try {
      report.requireAccepted();
      if (job.hasModel()) {
        TrainingJob whole = TrainingJob.of(config, context.ranks(), context.gpu());
        output =
            new CheckOutput(whole.context(), whole.resolved().report(), DryRun.of(whole).notes());
      }
    } finally {
      print(output);
    }
    return 0;
  }

  private void print(CheckOutput output) {
    PrintWriter out = out();
    out.println(json ? output.json() : output.table());
    out.flush();
    if (json) {
      PrintWriter err = err();
      output.report().warnings().forEach(warning -> err.println("warning: " + warning));
      err.flush();
    }
  }
}
