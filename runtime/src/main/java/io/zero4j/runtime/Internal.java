package io.zero4j.runtime;

import java.lang.annotation.Documented;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;

/**
 * Marks what is public only so that zero4j's modules can share it. It may change in any release. A
 * package that is below a module's root package is internal with or without this mark.
 */
@Documented
@Retention(RetentionPolicy.CLASS)
public @interface Internal {}
