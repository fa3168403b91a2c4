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
  <artifactId>zero4j-engine</artifactId>
  <description>The public entry: assembles the engine that a config describes</description>

  <properties>
    <module.name>io.zero4j.engine</module.name>
    <japicmp.skip>false</japicmp.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.zero4j</groupId>
      <artifactId>zero4j-config</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.zero4j</groupId>
      <artifactId>zero4j-runtime</artifactId>
      <type>test-jar</type>
    </dependency>
    <dependency>
      <groupId>io.zero4j</groupId>
      <artifactId>zero4j-sharding</artifactId>
      <type>test-jar</type>
    </dependency>
    <dependency>
      <groupId>io.zero4j</groupId>
      <artifactId>zero4j-graph</artifactId>
      <type>test-jar</type>
    </dependency>
  </dependencies>
</project>
