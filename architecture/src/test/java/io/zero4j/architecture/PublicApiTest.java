package io.zero4j.architecture;

import static com.tngtech.archunit.core.domain.JavaModifier.PROTECTED;
import static com.tngtech.archunit.core.domain.JavaModifier.PUBLIC;
import static com.tngtech.archunit.core.domain.JavaModifier.SYNTHETIC;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.domain.JavaCodeUnit;
import com.tngtech.archunit.core.domain.JavaMember;
import com.tngtech.archunit.core.domain.JavaModifier;
import com.tngtech.archunit.core.domain.JavaType;
import io.zero4j.runtime.Internal;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/**
 * The public API is what {@code docs/compatibility.md} lists, and a user needs nothing beside it.
 */
class PublicApiTest {
  private static final Set<String> PACKAGES =
      Set.of(
          "io.zero4j.runtime",
          "io.zero4j.sharding",
          "io.zero4j.graph",
          "io.zero4j.engine",
          "io.zero4j.trainer",
          "io.zero4j.nd4j");
  private static final Pattern ROW = Pattern.compile("\\| `(io\\.zero4j\\.\\w+)` \\|(.*)");
  private static final Pattern NAME = Pattern.compile("`([\\w.]+)`");

  @Test
  void theDocsListEveryPublicType() throws IOException {
    Stream<String> listed =
        ROW.matcher(Files.readString(Path.of("../docs/compatibility.md")))
            .results()
            .flatMap(
                row ->
                    NAME.matcher(row.group(2))
                        .results()
                        .map(name -> row.group(1) + "." + name.group(1)));
    assertThat(api(Classes.PRODUCT).map(type -> type.getName().replace('$', '.')))
        .as("public types, each of which docs/compatibility.md lists or @Internal marks")
        .containsExactlyInAnyOrderElementsOf(listed.toList());
  }

  @Test
  void noSignatureNamesAnInternalType() {
    assertThat(leaks(Classes.PRODUCT)).isEmpty();
  }

  @Test
  void aLeakIsFoundUnlessItsMemberIsInternal() {
    assertThat(leaks(Classes.OFFENDERS))
        .containsExactly(
            "io.zero4j.engine.Leak.locations() names io.zero4j.runtime.device.RankLocation");
  }

  private static Stream<JavaClass> api(JavaClasses classes) {
    return classes.stream().filter(PublicApiTest::isApi);
  }

  private static boolean isApi(JavaClass type) {
    return PACKAGES.contains(type.getPackageName())
        && isVisible(type.getModifiers())
        && !type.isAnnotatedWith(Internal.class)
        && type.getEnclosingClass().map(PublicApiTest::isApi).orElse(true);
  }

  private static boolean isVisible(Set<JavaModifier> modifiers) {
    return (modifiers.contains(PUBLIC) || modifiers.contains(PROTECTED))
        && !modifiers.contains(SYNTHETIC);
  }

  private static List<String> leaks(JavaClasses classes) {
    return api(classes)
        .flatMap(type -> Stream.concat(leaksOfSupertypes(type), leaksOfMembers(type)))
        .toList();
  }

  private static Stream<String> leaksOfSupertypes(JavaClass type) {
    Stream<JavaType> supertypes =
        Stream.concat(type.getSuperclass().stream(), type.getInterfaces().stream());
    return internal(
        type.getName(), supertypes.flatMap(each -> each.getAllInvolvedRawTypes().stream()));
  }

  private static Stream<String> leaksOfMembers(JavaClass type) {
    return type.getMembers().stream()
        .filter(member -> isVisible(member.getModifiers()))
        .filter(member -> !member.isAnnotatedWith(Internal.class))
        .flatMap(member -> internal(member.getFullName(), signature(member)));
  }

  private static Stream<JavaClass> signature(JavaMember member) {
    return Stream.concat(
        member.getAllInvolvedRawTypes().stream(),
        member instanceof JavaCodeUnit code ? code.getExceptionTypes().stream() : Stream.empty());
  }

  private static Stream<String> internal(String owner, Stream<JavaClass> named) {
    return named
        .filter(type -> type.getPackageName().startsWith("io.zero4j.") && !isApi(type))
        .map(type -> owner + " names " + type.getName());
  }
}
