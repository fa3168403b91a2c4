package io.zero4j.runtime.device;

import java.util.List;

/** A graph that is replayed by issuing its commands again. */
public record ListedGraph(List<Command> commands) implements Graph {
  @Override
  public void launch() {
    commands.forEach(Command::issue);
  }

  @Override
  public void close() {}
}
