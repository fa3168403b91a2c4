package io.zero4j.trainer.plan.time;

import io.zero4j.trainer.plan.cluster.Figure;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Plays a task graph in simulated time. A task starts when those that it waits for have ended.
 * Tasks that run at once share their resource equally, and collectives slow compute by the SMs that
 * they hold. All ranks are taken to run in step.
 */
final class Simulation {
  private static final class Running {
    final int task;
    final Cost cost;
    double latencyLeft;
    double busyLeft;

    Running(int task, Cost cost) {
      this.task = task;
      this.cost = cost;
      latencyLeft = cost.latency();
      busyLeft = cost.busy();
    }
  }

  /** What rounding may leave of a phase that is over. */
  private static final double NO_SECONDS = 1e-13;

  private final List<TaskGraph.Task> tasks;
  private final Costs costs;
  private final Map<OpWork, Cost> known = new HashMap<>();
  private final List<List<Integer>> followers = new ArrayList<>();
  private final int[] waits;
  private final double[] starts;
  private final double[] ends;
  private final List<Running> running = new ArrayList<>();
  private double now;

  private Simulation(List<TaskGraph.Task> tasks, Costs costs) {
    this.tasks = tasks;
    this.costs = costs;
    waits = new int[tasks.size()];
    starts = new double[tasks.size()];
    ends = new double[tasks.size()];
    for (int task = 0; task < tasks.size(); task++) {
      followers.add(new ArrayList<>(2));
      for (int earlier : tasks.get(task).after()) {
        followers.get(earlier).add(task);
        waits[task]++;
      }
      if (waits[task] == 0) {
        start(task);
      }
    }
  }

  /** The last step of a task graph that has at least two. */
  static StepProfile lastStep(TaskGraph taskGraph, Costs costs) {
    Simulation simulation = new Simulation(taskGraph.tasks(), costs);
    while (!simulation.running.isEmpty()) {
      simulation.advance();
    }
    List<Span> spans = new ArrayList<>();
    for (int task = 0; task < taskGraph.tasks().size(); task++) {
      OpWork work = taskGraph.tasks().get(task).work();
      if (work != null) {
        spans.add(new Span(work, simulation.starts[task], simulation.ends[task]));
      }
    }
    List<Integer> stepEnds = taskGraph.stepEnds().reversed();
    return StepProfile.of(
        spans, simulation.ends[stepEnds.get(1)], simulation.ends[stepEnds.get(0)]);
  }

  private void start(int number) {
    TaskGraph.Task task = tasks.get(number);
    OpWork work = task.work();
    Figure time = task.hostTime();
    Cost cost =
        work != null
            ? known.computeIfAbsent(work, costs::of)
            : Cost.waiting(time != null ? costs.cluster().get(time) : 0);
    starts[number] = now;
    running.add(new Running(number, cost));
  }

  /** Moves on to the next moment at which a task ends or takes up its resource. */
  private void advance() {
    double[] speeds = speeds();
    double passed = Double.MAX_VALUE;
    for (int i = 0; i < speeds.length; i++) {
      Running each = running.get(i);
      passed =
          Math.min(passed, each.latencyLeft > 0 ? each.latencyLeft : each.busyLeft / speeds[i]);
    }
    now += passed;
    List<Running> ended = new ArrayList<>();
    for (int i = 0; i < speeds.length; i++) {
      Running each = running.get(i);
      if (each.latencyLeft > 0) {
        each.latencyLeft -= passed;
      } else {
        each.busyLeft -= passed * speeds[i];
      }
      if (each.latencyLeft <= 0 && each.busyLeft <= NO_SECONDS) {
        ended.add(each);
      }
    }
    running.removeAll(ended);
    for (Running each : ended) {
      ends[each.task] = now;
      for (int follower : followers.get(each.task)) {
        if (--waits[follower] == 0) {
          start(follower);
        }
      }
    }
  }

  /** The share of its resource that each running task gets. */
  private double[] speeds() {
    int[] users = new int[Cost.Resource.values().length];
    int held = 0;
    for (Running each : running) {
      users[each.cost.resource().ordinal()] += each.latencyLeft > 0 ? 0 : 1;
      held += each.cost.multiprocessors();
    }
    double all = costs.cluster().get(Figure.MULTIPROCESSORS);
    double left = Math.max(1, all - held) / all;
    double[] speeds = new double[running.size()];
    for (int i = 0; i < speeds.length; i++) {
      Cost.Resource resource = running.get(i).cost.resource();
      speeds[i] =
          (resource == Cost.Resource.PROCESSOR ? left : 1) / Math.max(1, users[resource.ordinal()]);
    }
    return speeds;
  }
}
