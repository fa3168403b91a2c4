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
  <artifactId>zero4j-nd4j</artifactId>
  <description>Drop-in wrappers for ND4J, DL4J and SameDiff</description>

  <properties>
    <module.name>io.zero4j.nd4j</module.name>
    <japicmp.skip>false</japicmp.skip>
    <nd4j.version>1.0.0-M2.1</nd4j.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.zero4j</groupId>
      <artifactId>zero4j-engine</artifactId>
      <version>${project.version}</version>
    </dependency>
    <!-- JavaCPP and OpenBLAS come from the runtime: newer, and for this platform alone. -->
    <dependency>
      <groupId>org.deeplearning4j</groupId>
      <artifactId>deeplearning4j-nn</artifactId>
      <version>${nd4j.version}</version>
      <exclusions>
        <exclusion>
          <groupId>org.bytedeco</groupId>
          <artifactId>*</artifactId>
        </exclusion>
        <exclusion>
          <groupId>org.deeplearning4j</groupId>
          <artifactId>resources</artifactId>
        </exclusion>
        <exclusion>
          <groupId>com.google.code.gson</groupId>
          <artifactId>gson</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.nd4j</groupId>
      <artifactId>nd4j-native</artifactId>
      <version>${nd4j.version}</version>
      <exclusions>
        <exclusion>
          <groupId>org.bytedeco</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.deeplearning4j</groupId>
      <artifactId>deeplearning4j-zoo</artifactId>
      <version>${nd4j.version}</version>
      <scope>test</scope>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>io.zero4j</groupId>
      <artifactId>zero4j-runtime</artifactId>
      <type>test-jar</type>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <!-- These short tests never repay the optimizing compiler. Without it the Vector API is slow,
               so this leaves out bin/jvm.options, as the wrappers' users do. -->
          <argLine>
            -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms32m
            --enable-native-access=ALL-UNNAMED --sun-misc-unsafe-memory-access=allow
          </argLine>
          <systemPropertyVariables>
            <!-- A collection can free an op's temporary array during ND4J's native call, which now and
                 then crashes even plain DL4J. This also keeps the collector from hiding a leak of ours. -->
            <org.nd4j.noarraygc>true</org.nd4j.noarraygc>
          </systemPropertyVariables>
          <environmentVariables>
            <!-- Ranks are threads, and a spinning OpenMP pool for each would starve the others. -->
            <OMP_NUM_THREADS>1</OMP_NUM_THREADS>
          </environmentVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <!-- For bin/bundle. -->
      <id>quick</id>
      <activation>
        <property>
          <name>quick</name>
        </property>
      </activation>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-dependency-plugin</artifactId>
            <executions>
              <execution>
                <id>test.classpath</id>
                <phase>package</phase>
                <goals>
                  <goal>build-classpath</goal>
                </goals>
                <configuration>
                  <outputFile>${project.build.directory}/test.classpath</outputFile>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
