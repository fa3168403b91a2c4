package io.zero4j.runtime.cluster;

import io.zero4j.runtime.BadInputException;
import java.net.InetAddress;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * This process's place in a job, as its launcher's environment variables give it.
 *
 * @param localRank its number on its node, if the launcher says
 * @param node the launcher's name for the node; empty if it has none
 */
public record LaunchEnvironment(
    Launcher launcher,
    int rank,
    int size,
    OptionalInt localRank,
    String node,
    Map<String, String> environment) {
  /** The variable that holds what a process must know to be admitted to a job. */
  public static final String SECRET = "ZERO4J_JOB_SECRET";

  private static final String LOCAL_JOB = "ZERO4J_LOCAL_JOB";
  private static final int DEFAULT_PORT = 29500;
  private static final int LAST_PORT = 65535;

  /** Below Linux's ephemeral ports. */
  private static final int FIRST_SLURM_PORT = 20000;

  private static final int SLURM_PORTS = 9000;

  /** The first host of a list such as {@code gpu[07-09,12]-ib,login1}. */
  private static final Pattern HOST_RANGE = Pattern.compile("\\[(\\d+)[^\\]]*]");

  /** Launchers nest, as in {@code srun torchrun}, so the innermost come first. */
  public enum Launcher {
    ZERO4J("zero4j", LOCAL_JOB, "RANK", "WORLD_SIZE", "RANK", "WORLD_SIZE", ""),
    TORCHRUN(
        "torchrun",
        "TORCHELASTIC_RUN_ID",
        "RANK",
        "WORLD_SIZE",
        "LOCAL_RANK",
        "LOCAL_WORLD_SIZE",
        "GROUP_RANK"),
    MPIRUN(
        "mpirun",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        ""),
    VARIABLES(
        "RANK and WORLD_SIZE", "WORLD_SIZE", "RANK", "WORLD_SIZE", "LOCAL_RANK", "", "GROUP_RANK"),
    HYDRA("MPICH's mpiexec", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "", ""),
    // Not SLURM_NTASKS, which is also set in a batch script that runs only once.
    SRUN(
        "srun",
        "SLURM_STEP_NUM_TASKS",
        "SLURM_PROCID",
        "SLURM_STEP_NUM_TASKS",
        "SLURM_LOCALID",
        "",
        "SLURM_NODEID");

    private final String title;
    private final String sign;
    private final String rank;
    private final String size;
    private final String localRank;
    private final String localSize;
    private final String node;

    Launcher(
        String title,
        String sign,
        String rank,
        String size,
        String localRank,
        String localSize,
        String node) {
      this.title = title;
      this.sign = sign;
      this.rank = rank;
      this.size = size;
      this.localRank = localRank;
      this.localSize = localSize;
      this.node = node;
    }

    /** Whether its processes can form an Open MPI job. */
    public boolean startsMpi() {
      return this == MPIRUN || this == SRUN;
    }

    @Override
    public String toString() {
      return title;
    }
  }

  /**
   * Reads a process's environment.
   *
   * @return empty if no launcher started it
   * @throws BadInputException if a launcher's variables are incomplete or out of range
   */
  public static Optional<LaunchEnvironment> detect(Map<String, String> environment) {
    return Arrays.stream(Launcher.values())
        .filter(launcher -> !environment.getOrDefault(launcher.sign, "").isBlank())
        .findFirst()
        .map(launcher -> read(launcher, environment));
  }

  /** The only process of a job. */
  public static LaunchEnvironment alone() {
    return detect(environmentOf("alone", 0, 1)).orElseThrow();
  }

  /** The variables that make a process one rank of the job called {@code id} on this machine. */
  public static Map<String, String> environmentOf(String id, int rank, int size) {
    return Map.of(LOCAL_JOB, id, "RANK", "" + rank, "WORLD_SIZE", "" + size);
  }

  private static LaunchEnvironment read(Launcher launcher, Map<String, String> environment) {
    int size =
        number(environment, launcher.size, 1, 1 << 20)
            .orElseThrow(() -> lacks(launcher, launcher.size));
    OptionalInt rank = number(environment, launcher.rank, 0, size - 1);
    if (rank.isEmpty() && size > 1) {
      throw lacks(launcher, launcher.rank);
    }
    return new LaunchEnvironment(
        launcher,
        rank.orElse(0),
        size,
        number(environment, launcher.localRank, 0, Integer.MAX_VALUE),
        environment.getOrDefault(launcher.node, ""),
        Map.copyOf(environment));
  }

  private static BadInputException lacks(Launcher launcher, String name) {
    return new BadInputException(
        "%s is set, but %s is not: set both to run as one rank of a job, or neither"
            .formatted(launcher.sign, name));
  }

  private static OptionalInt number(
      Map<String, String> environment, String name, int least, int most) {
    String text = environment.getOrDefault(name, "").strip();
    if (text.isEmpty()) {
      return OptionalInt.empty();
    }
    if (!text.matches("\\d{1,9}")
        || Integer.parseInt(text) < least
        || Integer.parseInt(text) > most) {
      throw new BadInputException(
          "the environment variable %s is \"%s\": set it to a whole number from %d to %d"
              .formatted(name, text, least, most));
    }
    return OptionalInt.of(Integer.parseInt(text));
  }

  /** Where this job's ranks meet. */
  MasterAddress masterAddress() {
    String host = variable("MASTER_ADDR");
    // torchrun sets the address by itself, so there it is no wish of the user's.
    boolean wished =
        !host.isEmpty() && launcher != Launcher.TORCHRUN && launcher != Launcher.ZERO4J;
    if (isOnOneNode() && !wished) {
      return new MasterAddress.Local(jobId(), variable(SECRET));
    }
    if (host.isEmpty() && launcher == Launcher.SRUN) {
      host = firstHost(variable("SLURM_STEP_NODELIST"));
    }
    if (host.isEmpty()) {
      throw new BadInputException(
          "the %d ranks from %s need an address to meet at: set MASTER_ADDR to that of rank 0's node%s"
              .formatted(
                  size,
                  launcher,
                  launcher == Launcher.MPIRUN ? ", as in mpirun -x MASTER_ADDR=node1" : ""));
    }
    return new MasterAddress.Named(
        host,
        port(),
        identity(Program.current()) + variable(SECRET),
        isOnOneNode(),
        InetAddress::getByName);
  }

  private boolean isOnOneNode() {
    return launcher == Launcher.SRUN
        ? variable("SLURM_STEP_NUM_NODES").equals("1")
        : variable(launcher.localSize).equals("" + size);
  }

  /** How a process was started. */
  record Program(String user, String folder, String commandLine) {
    static Program current() {
      return new Program(
          System.getProperty("user.name", ""),
          System.getProperty("user.dir", ""),
          System.getProperty("sun.java.command", ""));
    }
  }

  /**
   * The same on all of a job's nodes, and different for another job that meets at the same address.
   * It is the launcher's id for the job. Where there is none, and no secret to take its place, a
   * job is the processes that were started alike.
   */
  String identity(Program program) {
    List<String> ids =
        switch (launcher) {
          case ZERO4J -> variables(LOCAL_JOB);
          case MPIRUN -> variables("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid");
          case SRUN -> variables("SLURM_JOB_ID", "SLURM_STEP_ID");
          // Without --rdzv-id, torchrun calls every job "none".
          case TORCHRUN -> List.of(variable(launcher.sign).replaceFirst("^none$", ""));
          case VARIABLES, HYDRA -> List.of();
        };
    if (ids.stream().anyMatch(id -> !id.isEmpty()) || !variable(SECRET).isEmpty()) {
      return ids.toString();
    }
    // Only under srun does every node have the allocation's id.
    return program + (variable("SLURM_STEP_ID").isEmpty() ? "" : variable("SLURM_JOB_ID"));
  }

  /** The same on all ranks, and different for jobs that run on one machine at one time. */
  private String jobId() {
    List<String> ids =
        switch (launcher) {
          case ZERO4J -> variables(LOCAL_JOB);
          case MPIRUN ->
              variables("PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR", "OMPI_MCA_ess_base_jobid");
          case SRUN -> variables("SLURM_JOB_ID", "SLURM_STEP_ID");
          case TORCHRUN, VARIABLES, HYDRA ->
              variables("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT");
        };
    return ids.toString();
  }

  private List<String> variables(String... names) {
    return Arrays.stream(names).map(this::variable).toList();
  }

  private int port() {
    int usual =
        launcher == Launcher.SRUN
            ? FIRST_SLURM_PORT + Math.floorMod(jobId().hashCode(), SLURM_PORTS)
            : DEFAULT_PORT;
    // torchrun's own store listens on MASTER_PORT.
    int beside = launcher == Launcher.TORCHRUN ? 1 : 0;
    return number(environment, "MASTER_PORT", 1, LAST_PORT - beside).orElse(usual) + beside;
  }

  private static String firstHost(String hosts) {
    Matcher ranges = HOST_RANGE.matcher(hosts);
    return ranges.replaceAll("$1").split(",", -1)[0];
  }

  /** A variable's value; empty if it is not set. */
  String variable(String name) {
    return environment.getOrDefault(name, "").strip();
  }

  /** Leaves out the environment, which may hold secrets. */
  @Override
  public String toString() {
    return "rank " + rank + " of " + size + " from " + launcher;
  }
}
