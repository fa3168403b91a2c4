<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
    xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.zero4j</groupId>
    <artifactId>zero4j-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>
  <artifactId>zero4j-config</artifactId>
  <description>Reads, merges and checks configs, and resolves them into settings</description>

  <properties>
    <module.name>io.zero4j.config</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.zero4j</groupId>
      <artifactId>zero4j-graph</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.zero4j</groupId>
      <artifactId>zero4j-prefetch</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.zero4j</groupId>
      <artifactId>zero4j-offload</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.zero4j</groupId>
      <artifactId>zero4j-zero-plus</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>com.fasterxml.jackson.core</groupId>
      <artifactId>jackson-databind</artifactId>
    </dependency>
    <dependency>
      <groupId>org.snakeyaml</groupId>
      <artifactId>snakeyaml-engine</artifactId>
      <version>2.10</version>
    </dependency>
  </dependencies>
</project>
