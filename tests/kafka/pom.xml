<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Not a build: the list of jars that make up the tests' broker. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>driftline</groupId>
  <artifactId>test-broker</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.3.2</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
