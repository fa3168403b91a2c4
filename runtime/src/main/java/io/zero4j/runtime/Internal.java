package io.zero4j.runtime;

import java.lang.annotation.Documented;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;

/**
 * Marks what is public only so that zero4j's modules can share it. It may change in any release.
 */
@Documented
@Retention(RetentionPolicy.CLASS)
public @interface Internal {}
