<?xml version="1.0" encoding="UTF-8"?>
<!--
  Links jdk.home to a JDK 25. The root pom runs this, and so does runtime, which every other module
  follows. In those others Ant would ask for runtime's test-jar, which `mvn compile` does not make.
-->
<project name="find-jdk" default="link">
  <target name="link">
    <exec executable="${root}/bin/find-jdk" outputproperty="found" errorproperty="advice"
        resultproperty="status"/>
    <fail message="${advice}">
      <condition>
        <isfailure code="${status}"/>
      </condition>
    </fail>
    <mkdir dir="${root}/target"/>
    <exec executable="ln" failonerror="true">
      <arg value="-sfn"/>
      <arg value="${found}"/>
      <arg value="${jdk.home}"/>
    </exec>
  </target>
</project>
