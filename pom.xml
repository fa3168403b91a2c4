<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
    xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.zero4j</groupId>
  <artifactId>zero4j-parent</artifactId>
  <version>0.1.0-SNAPSHOT</version>
  <packaging>pom</packaging>
  <name>zero4j</name>
  <description>ZeRO and FSDP for the JVM</description>

  <!--
    mvn verify                   format check, Checkstyle, Error Prone with NullAway, and the tests
    mvn install -Dquick          installs the jars, their sources and Javadoc, and the BOM, unchecked
    mvn -N antrun:run@format     reformats every Java file
    bin/check-api                compares the public API with the last release
  -->

  <modules>
    <module>runtime</module>
    <module>cuda</module>
    <module>sharding</module>
    <module>graph</module>
    <module>prefetch</module>
    <module>offload</module>
    <module>zero-plus</module>
    <module>config</module>
    <module>engine</module>
    <module>nd4j</module>
    <module>models</module>
    <module>trainer</module>
    <module>benchmarks</module>
    <module>architecture</module>
    <module>bom</module>
  </modules>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <project.build.outputTimestamp>2026-01-01T00:00:00Z</project.build.outputTimestamp>
    <maven.compiler.release>25</maven.compiler.release>
    <root>${maven.multiModuleProjectDirectory}</root>
    <!-- Maven may run on Java 17, so all that reads our source or classes is forked on this JDK. -->
    <jdk.home>${root}/target/jdk</jdk.home>
    <build.folder>target</build.folder>
    <native.platform>linux-x86_64</native.platform>
    <excludedGroups>gpu</excludedGroups>
    <!-- A module with tests tagged "launcher" sets this to test. -->
    <launcher.phase>none</launcher.phase>
    <!-- Each module sets module.name, and those with a public API set this to false. -->
    <japicmp.skip>true</japicmp.skip>

    <cuda.version>13.1-9.19-${javacpp.version}</cuda.version>
    <javacpp.version>1.5.13</javacpp.version>
    <openblas.version>0.3.31-${javacpp.version}</openblas.version>
    <slf4j.version>1.7.36</slf4j.version>
  </properties>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.junit</groupId>
        <artifactId>junit-bom</artifactId>
        <version>5.14.5</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
      <dependency>
        <groupId>com.fasterxml.jackson.core</groupId>
        <artifactId>jackson-databind</artifactId>
        <version>2.23.0</version>
      </dependency>
      <dependency>
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-runtime</artifactId>
        <version>${project.version}</version>
        <type>test-jar</type>
        <scope>test</scope>
      </dependency>
      <dependency>
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-sharding</artifactId>
        <version>${project.version}</version>
        <type>test-jar</type>
        <scope>test</scope>
      </dependency>
      <dependency>
        <groupId>io.zero4j</groupId>
        <artifactId>zero4j-graph</artifactId>
        <version>${project.version}</version>
        <type>test-jar</type>
        <scope>test</scope>
      </dependency>
      <dependency>
        <groupId>org.slf4j</groupId>
        <artifactId>slf4j-api</artifactId>
        <version>${slf4j.version}</version>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.jspecify</groupId>
      <artifactId>jspecify</artifactId>
      <version>1.0.0</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>${slf4j.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.assertj</groupId>
      <artifactId>assertj-core</artifactId>
      <version>3.27.7</version>
      <scope>test</scope>
      <exclusions>
        <!-- 9 MB that only soft assertions and assumptions need. -->
        <exclusion>
          <groupId>net.bytebuddy</groupId>
          <artifactId>byte-buddy</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>net.jqwik</groupId>
      <artifactId>jqwik</artifactId>
      <version>1.9.3</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${project.basedir}/${build.folder}</directory>
    <resources>
      <resource>
        <directory>src/main/resources</directory>
      </resource>
      <resource>
        <!-- A kernel sits beside its op, and is compiled at run time. -->
        <directory>src/main/java</directory>
        <includes>
          <include>**/*.cu</include>
          <include>**/*.cuh</include>
        </includes>
      </resource>
    </resources>
    <testResources>
      <testResource>
        <directory>src/test/resources</directory>
      </testResource>
      <testResource>
        <directory>src/test/java</directory>
        <includes>
          <include>**/*.cu</include>
        </includes>
      </testResource>
    </testResources>

    <plugins>
      <plugin>
        <artifactId>maven-antrun-plugin</artifactId>
        <version>3.1.0</version>
        <inherited>false</inherited>
        <executions>
          <execution>
            <id>find-jdk</id>
            <phase>validate</phase>
            <goals>
              <goal>run</goal>
            </goals>
            <configuration>
              <target>
                <ant antfile="${root}/.mvn/find-jdk.xml"/>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.16.0</version>
        <configuration>
          <executable>${jdk.home}/bin/javac</executable>
          <parameters>true</parameters>
          <compilerArgs>
            <arg>--add-modules=jdk.incubator.vector</arg>
            <arg>-Xlint:-incubating</arg>
            <arg>-Xpkginfo:always</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.6.1</version>
        <configuration>
          <jvm>${jdk.home}/bin/java</jvm>
          <argLine>"@${root}/bin/jvm.options" --add-modules=jdk.incubator.vector -Xms384m</argLine>
          <forkedProcessTimeoutInSeconds>600</forkedProcessTimeoutInSeconds>
          <systemPropertyVariables>
            <jqwik.database>${project.build.directory}/jqwik-database</jqwik.database>
            <jqwik.reporting.onlyfailures>true</jqwik.reporting.onlyfailures>
            <!-- Puts every CPU device under the race checker. -->
            <zero4j.check>true</zero4j.check>
          </systemPropertyVariables>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
        <configuration>
          <archive>
            <manifest>
              <addDefaultImplementationEntries>true</addDefaultImplementationEntries>
            </manifest>
            <manifestEntries>
              <Automatic-Module-Name>${module.name}</Automatic-Module-Name>
            </manifestEntries>
          </archive>
        </configuration>
      </plugin>

      <!-- Sources and Javadoc are packed in the install phase, so `mvn verify` does not pay for them. -->
      <plugin>
        <artifactId>maven-source-plugin</artifactId>
        <version>3.4.0</version>
        <executions>
          <execution>
            <id>sources</id>
            <phase>install</phase>
            <goals>
              <goal>jar-no-fork</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-javadoc-plugin</artifactId>
        <version>3.12.0</version>
        <configuration>
          <javadocExecutable>${jdk.home}/bin/javadoc</javadocExecutable>
          <additionalJOptions>
            <option>-J-XX:TieredStopAtLevel=1</option>
            <option>-J-XX:+UseSerialGC</option>
          </additionalJOptions>
          <additionalOptions>-sourcepath '${project.build.sourceDirectory}'</additionalOptions>
          <!-- A module's root package. What lies below it is internal. -->
          <sourceFileIncludes>
            <include>io/zero4j/*/*.java</include>
          </sourceFileIncludes>
          <doclint>all,-missing</doclint>
          <failOnWarnings>true</failOnWarnings>
          <legacyMode>true</legacyMode>
          <detectJavaApiLink>false</detectJavaApiLink>
          <detectOfflineLinks>false</detectOfflineLinks>
          <bottom>zero4j ${project.version}</bottom>
          <quiet>true</quiet>
        </configuration>
        <executions>
          <execution>
            <id>javadoc</id>
            <phase>install</phase>
            <goals>
              <goal>jar</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-install-plugin</artifactId>
        <version>3.1.4</version>
        <executions>
          <execution>
            <!-- It would run first in its phase, before those two jars exist. -->
            <id>default-install</id>
            <phase>none</phase>
          </execution>
          <execution>
            <id>install</id>
            <goals>
              <goal>install</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>arm64</id>
      <activation>
        <os>
          <arch>aarch64</arch>
        </os>
      </activation>
      <properties>
        <native.platform>linux-arm64</native.platform>
      </properties>
    </profile>

    <profile>
      <!-- The launcher's build. Its classes are kept apart, or Error Prone would take them as checked. -->
      <id>quick</id>
      <activation>
        <property>
          <name>quick</name>
        </property>
      </activation>
      <properties>
        <build.folder>target/quick</build.folder>
        <skipTests>true</skipTests>
      </properties>
    </profile>

    <profile>
      <!--
        Tests this short never repay the optimizing compiler, and without it the Vector API is slow.
        So only those tagged "launcher" get the launcher's JVM. With -Dgroups, all do.
      -->
      <id>short-tests</id>
      <activation>
        <property>
          <name>!groups</name>
        </property>
      </activation>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-surefire-plugin</artifactId>
            <configuration>
              <argLine>
                -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms384m
                --enable-native-access=ALL-UNNAMED --sun-misc-unsafe-memory-access=allow
                -Dorg.bytedeco.javacpp.maxbytes=0 -Dorg.bytedeco.javacpp.maxphysicalbytes=0
              </argLine>
            </configuration>
            <executions>
              <execution>
                <id>default-test</id>
                <configuration>
                  <excludedGroups>${excludedGroups},launcher</excludedGroups>
                </configuration>
              </execution>
              <execution>
                <id>launcher</id>
                <phase>${launcher.phase}</phase>
                <goals>
                  <goal>test</goal>
                </goals>
                <configuration>
                  <argLine>"@${root}/bin/jvm.options" --add-modules=jdk.incubator.vector -Xms384m</argLine>
                  <groups>launcher</groups>
                  <reportNameSuffix>launcher</reportNameSuffix>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>

    <profile>
      <id>older-java</id>
      <activation>
        <jdk>(,25)</jdk>
      </activation>
      <properties>
        <maven.compiler.fork>true</maven.compiler.fork>
      </properties>
    </profile>

    <profile>
      <!-- For bin/check-api, which builds a release's jars into the folder api.baseline. -->
      <id>api</id>
      <activation>
        <property>
          <name>api.baseline</name>
        </property>
      </activation>
      <build>
        <plugins>
          <plugin>
            <groupId>com.github.siom79.japicmp</groupId>
            <artifactId>japicmp-maven-plugin</artifactId>
            <version>0.27.0</version>
            <configuration>
              <oldVersion>
                <file>
                  <path>${api.baseline}/${project.artifactId}.jar</path>
                </file>
              </oldVersion>
              <parameter>
                <!-- The module's root package, without those below it. -->
                <includes>
                  <include>${module.name}</include>
                </includes>
                <includeExclusively>true</includeExclusively>
                <excludes>
                  <exclude>@io.zero4j.runtime.Internal</exclude>
                </excludes>
                <!-- Private classes implement those of internal packages, which come and go. -->
                <ignoreMissingClassesByRegularExpressions>
                  <ignoreMissingClassesByRegularExpression>io\.zero4j\.\w+\.[a-z]\w*\..*</ignoreMissingClassesByRegularExpression>
                </ignoreMissingClassesByRegularExpressions>
                <onlyModified>true</onlyModified>
                <breakBuildOnBinaryIncompatibleModifications>true</breakBuildOnBinaryIncompatibleModifications>
                <breakBuildOnSourceIncompatibleModifications>true</breakBuildOnSourceIncompatibleModifications>
              </parameter>
            </configuration>
            <executions>
              <execution>
                <phase>package</phase>
                <goals>
                  <goal>cmp</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>

    <profile>
      <id>lint</id>
      <activation>
        <property>
          <name>!quick</name>
        </property>
      </activation>
      <modules>
        <module>lint</module>
      </modules>
      <build>
        <pluginManagement>
          <plugins>
            <plugin>
              <artifactId>maven-antrun-plugin</artifactId>
              <version>3.1.0</version>
              <dependencies>
                <dependency>
                  <groupId>com.google.googlejavaformat</groupId>
                  <artifactId>google-java-format</artifactId>
                  <version>1.36.1</version>
                </dependency>
                <dependency>
                  <groupId>com.puppycrawl.tools</groupId>
                  <artifactId>checkstyle</artifactId>
                  <version>14.4.0</version>
                </dependency>
              </dependencies>
            </plugin>
          </plugins>
        </pluginManagement>
        <plugins>
          <plugin>
            <artifactId>maven-antrun-plugin</artifactId>
            <inherited>false</inherited>
            <executions>
              <execution>
                <id>format</id>
                <configuration>
                  <target>
                    <pathconvert property="tools" refid="maven.plugin.classpath"/>
                    <ant antfile="${root}/.mvn/lint.xml" dir="${root}" target="format"/>
                  </target>
                </configuration>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <artifactId>maven-compiler-plugin</artifactId>
            <configuration>
              <fork>true</fork>
              <compilerArgs combine.children="append">
                <arg>-J-XX:TieredStopAtLevel=1</arg>
                <arg>-J-XX:+UseSerialGC</arg>
                <arg>-J-Xms256m</arg>
                <!-- The first javac leaves its classes and Error Prone's there, ready for the others. -->
                <arg>-J-XX:+AutoCreateSharedArchive</arg>
                <arg>-J-XX:SharedArchiveFile=${root}/target/javac.jsa</arg>
                <arg>-J-Xlog:disable</arg>
              </compilerArgs>
            </configuration>
            <executions>
              <execution>
                <id>default-compile</id>
                <configuration>
                  <compilerArgs combine.children="append">
                    <!-- What would fail the Javadoc of `mvn install` fails here first. -->
                    <arg>-Xdoclint:all/protected,-missing</arg>
                    <arg>-Xdoclint/package:${module.name}</arg>
                    <arg>-XDcompilePolicy=simple</arg>
                    <arg>--should-stop=ifError=FLOW</arg>
                    <arg>-Xplugin:ErrorProne -Xep:EnumOrdinal:OFF -Xep:NullAway:ERROR -XepOpt:NullAway:OnlyNullMarked=true -XepOpt:NullAway:JSpecifyMode=true</arg>
                    <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.api=ALL-UNNAMED</arg>
                    <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.file=ALL-UNNAMED</arg>
                    <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.main=ALL-UNNAMED</arg>
                    <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.model=ALL-UNNAMED</arg>
                    <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.parser=ALL-UNNAMED</arg>
                    <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.processing=ALL-UNNAMED</arg>
                    <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.tree=ALL-UNNAMED</arg>
                    <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.util=ALL-UNNAMED</arg>
                    <arg>-J--add-opens=jdk.compiler/com.sun.tools.javac.code=ALL-UNNAMED</arg>
                    <arg>-J--add-opens=jdk.compiler/com.sun.tools.javac.comp=ALL-UNNAMED</arg>
                  </compilerArgs>
                  <annotationProcessorPaths>
                    <path>
                      <groupId>com.google.errorprone</groupId>
                      <artifactId>error_prone_core</artifactId>
                      <version>2.53.0</version>
                    </path>
                    <path>
                      <groupId>com.uber.nullaway</groupId>
                      <artifactId>nullaway</artifactId>
                      <version>0.14.4</version>
                    </path>
                  </annotationProcessorPaths>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
