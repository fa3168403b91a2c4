package io.zero4j.architecture;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import io.zero4j.engine.Leak;
import io.zero4j.offload.stray.Stray;

/** What the rules are tried on. */
final class Classes {
  /** The main classes of all modules. */
  static final JavaClasses PRODUCT =
      new ClassFileImporter()
          .withImportOption(place -> !place.contains("/test-classes/"))
          .importPackages("io.zero4j");

  /** Classes that break every rule, which shows that each can fail. */
  static final JavaClasses OFFENDERS =
      new ClassFileImporter().importClasses(Stray.class, Leak.class);

  private Classes() {}
}
