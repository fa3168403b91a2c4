package io.zero4j.trainer;

import io.zero4j.runtime.Internal;
import io.zero4j.runtime.host.UserHome;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.launch.QuietStart;
import io.zero4j.trainer.launch.RankProcesses;
import io.zero4j.trainer.launch.Termination;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.Objects;
import java.util.ServiceLoader;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.IVersionProvider;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ScopeType;
import picocli.CommandLine.UnmatchedArgumentException;

/** The command line. It exits with 0 when done, 2 for bad input, and 1 for a failed run. */
@Command(
    name = "zero4j",
    description = "ZeRO and FSDP for the JVM: trains a model that is sharded over ranks.",
    mixinStandardHelpOptions = true,
    versionProvider = Main.Version.class,
    scope = ScopeType.INHERIT,
    usageHelpWidth = 100,
    subcommands = {
      TrainCommand.class,
      CheckCommand.class,
      PreviewCommand.class,
      PlanCommand.class,
      EvalCommand.class,
      GenerateCommand.class,
      ExportCommand.class,
      MergeCommand.class,
      DoctorCommand.class,
      SelftestCommand.class,
      CompletionCommand.class
    })
@Internal
public final class Main {
  private static final String[] FOOTER = {
    "%nExamples:",
    "  zero4j train examples/quickstart.json",
    "  zero4j train job.json ds_config.json --ranks 4 --set zero_optimization.stage=3",
    "  zero4j check job.json ds_config.json",
    "  zero4j preview examples/fine-tune.yaml",
    "  zero4j plan examples/gpt2-1.5b.json --ranks 64 --compare",
    "%n'zero4j COMMAND --help' has the options of a command.",
    "Exit status: 0 done, 2 bad input, 1 a failed run."
  };

  private Main() {}

  public static void main(String[] arguments) {
    QuietStart.end();
    RankProcesses.child().ifPresent(RankProcesses.Child::dieWithParent);
    Termination.exitAfter(() -> run(commandLine(arguments), arguments));
  }

  /** All commands, with those that other modules offer unless {@code arguments} rule them out. */
  public static CommandLine commandLine(String... arguments) {
    CommandLine line = new CommandLine(new Main());
    // Reading their options would take a fifth of a short command's time.
    if (arguments.length == 0 || !standsAlone(line, arguments[0])) {
      ServiceLoader.load(Subcommand.class).forEach(line::addSubcommand);
    }
    line.getCommandSpec().usageMessage().footer(FOOTER);
    return line.setCaseInsensitiveEnumValuesAllowed(true)
        .setExpandAtFiles(false)
        // A shell leaves the tilde of --output=~/run alone.
        .registerConverter(Path.class, UserHome::expand)
        .setParameterExceptionHandler((fault, _) -> misused(fault))
        .setExecutionExceptionHandler((thrown, command, _) -> failed(command, thrown));
  }

  private static boolean standsAlone(CommandLine line, String first) {
    return first.equals("--version")
        || (line.getSubcommands().containsKey(first) && !first.equals("completion"));
  }

  /** Runs a command, and returns its exit status. */
  static int run(CommandLine line, String... arguments) {
    if (arguments.length == 0) {
      line.usage(line.getErr());
      return Failure.BAD_INPUT;
    }
    try {
      return line.execute(arguments);
    } catch (Error error) {
      // Threads of other ranks may be alive, and would keep the JVM from ending.
      return failed(line, error);
    }
  }

  private static int misused(ParameterException fault) {
    CommandLine command = fault.getCommandLine();
    PrintWriter err = command.getErr();
    err.println("zero4j: " + fault.getMessage());
    UnmatchedArgumentException.printSuggestions(fault, err);
    err.println("See '" + command.getCommandSpec().qualifiedName() + " --help'.");
    err.flush();
    return Failure.BAD_INPUT;
  }

  private static int failed(CommandLine command, Throwable thrown) {
    Failure failure = Failure.of(thrown);
    // A rank's process leaves the telling to its parent, so that it is told once.
    if (RankProcesses.child().filter(child -> child.folder().publishFailure(failure)).isEmpty()) {
      command.getErr().println("zero4j: " + failure.message());
      command.getErr().flush();
    }
    return failure.status();
  }

  /** The version in the jar's manifest. */
  static final class Version implements IVersionProvider {
    @Override
    public String[] getVersion() {
      String version = Main.class.getPackage().getImplementationVersion();
      return new String[] {"zero4j " + Objects.requireNonNullElse(version, "(not packaged)")};
    }
  }
}
