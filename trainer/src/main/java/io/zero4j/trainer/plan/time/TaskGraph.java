package io.zero4j.trainer.plan.time;

import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.dry.DryRunDevice;
import io.zero4j.runtime.op.Op;
import io.zero4j.trainer.plan.cluster.Figure;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What the host asked of a dry-run device, as tasks that each wait for some earlier ones. Streams
 * and events leave nothing but those waits. The host is a chain of tasks too, so that it can fall
 * behind the device.
 */
public final class TaskGraph implements DryRunDevice.Listener {
  /**
   * An op, or something that the host does.
   *
   * @param work null for the host
   * @param hostTime what the host spends; null for an op, or if it only waits
   * @param after the numbers of the tasks that must end first
   */
  record Task(@Nullable OpWork work, @Nullable Figure hostTime, List<Integer> after) {}

  private final List<Task> tasks = new ArrayList<>();
  private final List<Integer> stepEnds = new ArrayList<>();
  private final Map<Stream, List<Integer>> tails = new HashMap<>();
  private final Map<Event, List<Integer>> events = new HashMap<>();
  private List<Integer> host = List.of();

  @Override
  public void queued(Command command) {
    // The first step teaches the look-ahead and has no update, so it is like no other.
    if (!stepEnds.isEmpty()) {
      if (command instanceof Command.Run) {
        onHost(Figure.LAUNCH);
      }
      follow(command, tails);
    }
  }

  @Override
  public void awaited(Event event) {
    host = both(host, events.getOrDefault(event, List.of()));
  }

  @Override
  public void replayed(Stream origin, List<Command> commands) {
    onHost(Figure.REPLAY);
    // A graph's branches are not ordered against the streams that they were captured from.
    Map<Stream, List<Integer>> branches = new HashMap<>();
    branches.put(origin, tails.getOrDefault(origin, List.of()));
    commands.forEach(command -> follow(command, branches));
    tails.put(origin, branches.getOrDefault(origin, List.of()));
  }

  /** Hears that the host has seen a step's result. */
  public void stepEnded() {
    onHost(null);
    stepEnds.add(tasks.size() - 1);
  }

  private void follow(Command command, Map<Stream, List<Integer>> streams) {
    List<Integer> tail = streams.getOrDefault(command.stream(), List.of());
    switch (command) {
      case Command.Run(Stream stream, Op op) ->
          streams.put(stream, add(new Task(OpWork.of(stream.name(), op), null, both(tail, host))));
      case Command.Signal(_, Event event) -> events.put(event, tail);
      case Command.Await(Stream stream, Event event) ->
          streams.put(stream, both(tail, events.getOrDefault(event, List.of())));
    }
  }

  private void onHost(@Nullable Figure time) {
    host = add(new Task(null, time, host));
  }

  private List<Integer> add(Task task) {
    tasks.add(task);
    return List.of(tasks.size() - 1);
  }

  private static List<Integer> both(List<Integer> first, List<Integer> second) {
    List<Integer> all = new ArrayList<>(first);
    second.stream().filter(task -> !first.contains(task)).forEach(all::add);
    return all;
  }

  List<Task> tasks() {
    return tasks;
  }

  /** The host's task that ends each step. */
  List<Integer> stepEnds() {
    return stepEnds;
  }
}
