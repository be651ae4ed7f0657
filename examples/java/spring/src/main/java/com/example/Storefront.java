package com.example;

import java.io.IOException;
import java.io.OutputStream;
import java.util.List;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.client.discovery.DiscoveryClient;
import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestTemplate;

/**
 * An ordinary Spring Cloud Zookeeper application, which registers itself and calls others by name.
 * It runs until standard input ends.
 */
@SpringBootApplication
public class Storefront {
  public static void main(String[] args) throws IOException {
    SpringApplication.run(Storefront.class, args);
    System.out.println("ready");
    System.in.transferTo(OutputStream.nullOutputStream());
    System.exit(0);
  }

  @Bean
  @LoadBalanced
  RestTemplate client() {
    return new RestTemplate();
  }

  @RestController
  record Routes(RestTemplate client, DiscoveryClient discovery) {
    @GetMapping("/")
    String home() {
      return "storefront";
    }

    /** Fetches a service's home page through Spring's load balancer. */
    @GetMapping("/call/{service}")
    String call(@PathVariable String service) {
      return client.getForObject("http://" + service + "/", String.class);
    }

    /** Lists the URIs that Spring sees for a service. */
    @GetMapping("/instances/{service}")
    List<String> instances(@PathVariable String service) {
      return discovery.getInstances(service).stream()
          .map(instance -> String.valueOf(instance.getUri()))
          .sorted()
          .toList();
    }
  }
}
