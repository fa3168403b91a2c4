<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
    xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <!-- It has no parent, whose managed versions would become those of every project that imports it. -->
  <groupId>io.zero4j</groupId>
  <artifactId>zero4j-bom</artifactId>
  <version>0.1.0-SNAPSHOT</version>
  <packaging>pom</packaging>
  <description>One version for all of zero4j's modules</description>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-runtime</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-cuda</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-sharding</artifactId>
        <version>${project.version}</version>
      </dependency>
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
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-engine</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-nd4j</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-models</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-trainer</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-benchmarks</artifactId>
        <version>${project.version}</version>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-install-plugin</artifactId>
        <version>3.1.4</version>
      </plugin>
    </plugins>
  </build>
</project>
