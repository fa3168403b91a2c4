package io.zero4j.trainer;

import java.io.PrintWriter;
import picocli.AutoComplete;
import picocli.CommandLine.Command;

/** {@code zero4j completion}. The script holds all names, so a key press starts no JVM. */
@Command(
    name = "completion",
    description = "Prints a script that completes commands and options in bash and zsh.",
    footer = {
      "  source <(zero4j completion)",
      "  zero4j completion > ~/.local/share/bash-completion/completions/zero4j"
    })
final class CompletionCommand extends ConsoleCommand {
  @Override
  public Integer call() {
    PrintWriter out = out();
    out.print(AutoComplete.bash(root().name(), root().commandLine()));
    out.flush();
    return 0;
  }
}
