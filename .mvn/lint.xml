<?xml version="1.0" encoding="UTF-8"?>
<!--
  Runs google-java-format and Checkstyle over all modules, for the poms. Neither runs on Java 17,
  so Spotless and Checkstyle's own plugin, which work inside Maven's JVM, cannot be used.
-->
<project name="lint">
  <!-- -Dlint.module=NAME looks at one module alone. -->
  <property name="lint.module" value="*"/>
  <exec executable="${root}/bin/find-jdk" outputproperty="jdk" logError="true" failonerror="true"/>

  <macrodef name="on-all-sources">
    <attribute name="command"/>
    <attribute name="advice"/>
    <sequential>
      <local name="status"/>
      <local name="findings"/>
      <apply executable="${jdk}/bin/java" parallel="true" resultproperty="status" outputproperty="findings">
        <arg line="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp"/>
        <arg value="${tools}"/>
        <arg line="@{command}"/>
        <fileset dir="${root}" includes="${lint.module}/src/*/java/**/*.java ${lint.module}/*/src/*/java/**/*.java"/>
      </apply>
      <fail message="${line.separator}${findings}${line.separator}@{advice}">
        <condition>
          <isfailure code="${status}"/>
        </condition>
      </fail>
    </sequential>
  </macrodef>

  <property name="formatter" value="
      --add-exports=jdk.compiler/com.sun.tools.javac.api=ALL-UNNAMED
      --add-exports=jdk.compiler/com.sun.tools.javac.code=ALL-UNNAMED
      --add-exports=jdk.compiler/com.sun.tools.javac.file=ALL-UNNAMED
      --add-exports=jdk.compiler/com.sun.tools.javac.parser=ALL-UNNAMED
      --add-exports=jdk.compiler/com.sun.tools.javac.tree=ALL-UNNAMED
      --add-exports=jdk.compiler/com.sun.tools.javac.util=ALL-UNNAMED
      com.google.googlejavaformat.java.Main --skip-reflowing-long-strings"/>

  <target name="format">
    <on-all-sources command="${formatter} --replace" advice="The files above do not parse."/>
  </target>

  <target name="check">
    <on-all-sources command="${formatter} --dry-run --set-exit-if-changed"
        advice="The files above are not formatted. Run: mvn -N antrun:run@format"/>
    <on-all-sources command="com.puppycrawl.tools.checkstyle.Main -c .mvn/checkstyle.xml"
        advice="Checkstyle found the faults above. Its rules are in .mvn/checkstyle.xml."/>
  </target>
</project>
