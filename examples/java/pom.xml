<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.example</groupId>
  <artifactId>zksidecar-examples</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <description>
    Java peers for zksidecar. `mvn compile` leaves each module's classes in target/classes
    and the jars that it needs in target/classpath.
  </description>

  <modules>
    <module>bench</module>
    <module>curator</module>
    <module>curator2.12</module>
    <module>curator2.13</module>
    <module>dubbo2</module>
    <module>dubbo3</module>
    <module>dubbo3.1</module>
    <module>dubbo3.2</module>
    <module>spring</module>
    <module>tracing</module>
    <module>triple</module>
    <module>zookeeper34</module>
  </modules>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <curator.version>5.9.0</curator.version>
    <slf4j.version>2.0.17</slf4j.version>
    <zookeeper.version>3.9.6</zookeeper.version>
  </properties>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <parameters>true</parameters>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <executions>
          <execution>
            <phase>compile</phase>
            <goals>
              <goal>build-classpath</goal>
            </goals>
            <configuration>
              <outputFile>${project.build.directory}/classpath</outputFile>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
