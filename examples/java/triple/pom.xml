<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>com.example</groupId>
    <artifactId>zksidecar-examples</artifactId>
    <version>1</version>
  </parent>
  <artifactId>triple</artifactId>
  <description>Triple providers that finish their calls when they stop, and a consumer to compare with.</description>

  <dependencies>
    <dependency>
      <groupId>com.example</groupId>
      <artifactId>dubbo3</artifactId>
      <version>1</version>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-autoconfigure</artifactId>
      <version>3.5.16</version>
    </dependency>
    <dependency>
      <groupId>org.apache.dubbo</groupId>
      <artifactId>dubbo-spring-boot-starter</artifactId>
      <version>3.3.6</version>
      <exclusions>
        <!-- It would bring Spring Boot 2 and a second logger. -->
        <exclusion>
          <groupId>org.springframework.boot</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
