package io.zero4j.architecture;

import static com.tngtech.archunit.base.DescribedPredicate.describe;
import static com.tngtech.archunit.base.DescribedPredicate.not;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAPackage;
import static com.tngtech.archunit.lang.conditions.ArchConditions.be;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.GeneralCodingRules.ACCESS_STANDARD_STREAMS;
import static java.util.Map.entry;
import static java.util.stream.Collectors.toSet;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaCodeUnitAccess;
import com.tngtech.archunit.lang.ArchCondition;
import com.tngtech.archunit.lang.ArchRule;
import com.tngtech.archunit.lang.ConditionEvents;
import com.tngtech.archunit.lang.SimpleConditionEvent;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.NullMarked;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.FieldSource;

/** The rules of {@code docs/architecture.md} that can be read from class files. */
class DesignRulesTest {
  private static final String ROOT = "io.zero4j.";

  /** Each module may use these, and what they may use. */
  private static final Map<String, List<String>> USES =
      Map.ofEntries(
          entry("runtime", List.of()),
          entry("cuda", List.of("runtime")),
          entry("sharding", List.of("runtime")),
          entry("graph", List.of("sharding")),
          entry("prefetch", List.of("sharding")),
          entry("offload", List.of("sharding")),
          entry("zeroplus", List.of("sharding")),
          entry("config", List.of("graph", "prefetch", "offload", "zeroplus")),
          entry("engine", List.of("config")),
          entry("nd4j", List.of("engine")),
          entry("models", List.of("graph")),
          // It reaches cuda through ServiceLoader alone.
          entry("trainer", List.of("engine", "models")),
          entry("benchmarks", List.of("trainer")));

  private static final Set<String> EXITS =
      Set.of("java.lang.System.exit", "java.lang.Runtime.exit", "java.lang.Runtime.halt");

  static final List<ArchRule> RULES =
      List.of(
          classes().should(useOnlyModulesBelowTheirOwn()),
          onlyIn("org\\.bytedeco\\.cuda\\..*", "io.zero4j.cuda..")
              .because("all else must run without a GPU"),
          onlyIn("org\\.(nd4j|deeplearning4j)\\..*", "io.zero4j.nd4j..")
              .because("only the wrappers' users have these libraries"),
          onlyIn("java\\.lang\\.reflect\\.Proxy", "io.zero4j.nd4j.standin")
              .because("only ND4J's own code has to be shown one thing for another"),
          noClasses()
              .that()
              .resideOutsideOfPackages("io.zero4j.nd4j", "io.zero4j.nd4j.standin")
              .and()
              .haveNameNotMatching(
                  "io\\.zero4j\\.nd4j\\.(dl4j\\.(ShardedModel|FitLoop)|samediff\\.LeasedVariable)")
              .should()
              .dependOnClassesThat()
              .resideInAPackage("io.zero4j.nd4j.standin")
              .because("lowering needs no stand-in, so only what serves both routes knows of them"),
          noClasses()
              .that()
              .haveNameNotMatching(
                  "io\\.zero4j\\.nd4j\\.(dl4j\\.SerializerGuard|samediff\\.SameDiffLoops)")
              .should()
              .dependOnClassesThat()
              .belongToAnyOf(StackWalker.class)
              .because(
                  "a call means the same whoever makes it, unless a file or a batch would be lost"),
          onlyIn("picocli\\..*", "io.zero4j.trainer..", "io.zero4j.benchmarks..")
              .because("a library has no command line"),
          onlyIn(
                  "java\\.net\\.\\w*Socket|java\\.nio\\.channels\\.\\w*SocketChannel",
                  "io.zero4j.runtime.cluster..",
                  "io.zero4j.benchmarks..")
              .because("collectives are NCCL's and MPI's, and only the rendezvous is ours"),
          noClasses()
              .should()
              .dependOnClassesThat()
              .haveNameMatching("java\\.net\\.(URL|\\w*URLConnection|http\\..*)")
              .because("zero4j contacts no host that the user did not name"),
          noClasses()
              .should()
              .dependOnClassesThat(
                  resideInAPackage("ai.djl..").and(not(resideInAPackage("ai.djl..jni"))))
              .because("the rest of DJL downloads and reports"),
          noClasses()
              .that()
              .resideInAnyPackage(
                  "io.zero4j.offload..",
                  "io.zero4j.zeroplus..",
                  "io.zero4j.graph..",
                  "io.zero4j.models..")
              .should()
              .dependOnClassesThat()
              .haveNameMatching("io\\.zero4j\\.runtime\\.device\\.(Stream|Event|Graph)")
              .because("only the schedule owns streams and events"),
          noClasses()
              .that()
              .resideInAnyPackage(
                  "io.zero4j.sharding..",
                  "io.zero4j.offload..",
                  "io.zero4j.zeroplus..",
                  "io.zero4j.graph..",
                  "io.zero4j.models..")
              .should()
              .dependOnClassesThat()
              .haveNameMatching("java\\.util\\.(\\w*Random|concurrent\\.\\w*Random|random\\..*)")
              .because("randomness is counted, so that results do not depend on the ranks"),
          noClasses()
              .that()
              .resideOutsideOfPackage("io.zero4j.trainer.launch")
              .should()
              .accessTargetWhere(
                  describe(
                      "the JVM is ended",
                      access ->
                          access instanceof JavaCodeUnitAccess<?>
                              && EXITS.contains(
                                  access.getTargetOwner().getName() + "." + access.getName())))
              .because("only the command line's own process may be ended"),
          noClasses()
              .that()
              .resideOutsideOfPackage("io.zero4j.trainer..")
              .should(ACCESS_STANDARD_STREAMS)
              .because("a library logs through SLF4J"),
          classes()
              .should(
                  be(
                      describe(
                          "in a package whose package-info.java is @NullMarked",
                          type -> type.getPackage().isAnnotatedWith(NullMarked.class)))));

  @ParameterizedTest
  @FieldSource("RULES")
  void theProductKeeps(ArchRule rule) {
    rule.check(Classes.PRODUCT);
  }

  @ParameterizedTest
  @FieldSource("RULES")
  void anOffenderBreaks(ArchRule rule) {
    assertThatThrownBy(() -> rule.check(Classes.OFFENDERS))
        .hasMessageContainingAll("was violated", "Stray");
  }

  @Test
  void everyModuleIsSeenAndIsInTheBom() throws IOException {
    assertThat(Classes.PRODUCT.stream().map(DesignRulesTest::moduleOf).collect(toSet()))
        .isEqualTo(USES.keySet());
    String bom = Files.readString(Path.of("../bom/pom.xml")).replace("-", "");
    assertThat(USES.keySet()).allMatch(module -> bom.contains(">zero4j" + module + "<"));
  }

  /** Only those packages may use the classes whose names match. */
  private static ArchRule onlyIn(String names, String... packages) {
    return noClasses()
        .that()
        .resideOutsideOfPackages(packages)
        .should()
        .dependOnClassesThat()
        .haveNameMatching(names);
  }

  private static ArchCondition<JavaClass> useOnlyModulesBelowTheirOwn() {
    return new ArchCondition<>("use only the modules below their own") {
      @Override
      public void check(JavaClass type, ConditionEvents events) {
        type.getDirectDependenciesFromSelf().stream()
            .filter(use -> use.getTargetClass().getPackageName().startsWith(ROOT))
            .filter(use -> !mayUse(moduleOf(type), moduleOf(use.getTargetClass())))
            .forEach(use -> events.add(SimpleConditionEvent.violated(use, use.getDescription())));
      }
    };
  }

  private static boolean mayUse(String user, String used) {
    return user.equals(used) || USES.get(user).stream().anyMatch(below -> mayUse(below, used));
  }

  private static String moduleOf(JavaClass type) {
    return type.getPackageName().substring(ROOT.length()).split("\\.")[0];
  }
}
