package com.example;

import java.util.Scanner;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.RetryForever;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.details.JsonInstanceSerializer;

/**
 * Plain Curator service discovery, on the ensemble in the first argument. Each line of standard
 * input gets one line in answer:
 *
 * <pre>
 * list NAME                         the URIs of the service's instances
 * register NAME HOST PORT ENABLED   adds an instance, or changes it in place
 * </pre>
 */
public final class Directory {
  public static void main(String[] args) throws Exception {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryForever(100));
        ServiceDiscovery<String> discovery =
            ServiceDiscoveryBuilder.builder(String.class)
                .client(client)
                .basePath("/services")
                // The default serializer leaves "enabled" out, for the sake of old readers.
                .serializer(new JsonInstanceSerializer<>(String.class, false))
                .build()) {
      client.start();
      client.blockUntilConnected();
      discovery.start();
      System.out.println("ready");
      for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
        System.out.println(answer(discovery, in.nextLine().split(" ")));
      }
    }
  }

  private static Object answer(ServiceDiscovery<String> discovery, String[] words) throws Exception {
    return switch (words[0]) {
      case "list" -> discovery.queryForInstances(words[1]).stream()
          .filter(ServiceInstance::isEnabled)
          .map(ServiceInstance::buildUriSpec)
          .sorted()
          .toList();
      case "register" -> {
        ServiceInstance<String> instance =
            ServiceInstance.<String>builder()
                .name(words[1])
                .id(words[2] + ":" + words[3])
                .address(words[2])
                .port(Integer.parseInt(words[3]))
                .enabled(Boolean.parseBoolean(words[4]))
                .payload("a payload of the application's own")
                .build();
        if (discovery.queryForInstance(instance.getName(), instance.getId()) == null) {
          discovery.registerService(instance);
        } else {
          discovery.updateService(instance);
        }
        yield "registered";
      }
      default -> throw new IllegalArgumentException("unknown request: " + words[0]);
    };
  }
}
