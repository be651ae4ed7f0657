package com.example;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import org.apache.dubbo.rpc.service.GenericService;

/**
 * Makes the generic call {@code Orders.save} that the benchmark also makes with JSON. Each line of
 * input gives a number of threads, the number of calls for each, the order's number of lines and
 * their item. It is answered with "done".
 */
public final class OrdersCaller {
  public static void main(String[] args) throws Exception {
    ReferenceConfig<GenericService> reference = new ReferenceConfig<>();
    reference.setInterface(Orders.class.getName());
    reference.setGeneric("true");
    reference.setTimeout(60_000);
    DubboBootstrap.getInstance().reference(reference).start();
    GenericService orders = reference.get();

    System.out.println("ready");
    ExecutorService threads = Executors.newCachedThreadPool();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String[] words = line.split(" ");
      Map<String, Object> order = order(Integer.parseInt(words[2]), words[3]);
      Callable<Void> work = () -> save(orders, order, Integer.parseInt(words[1]));
      for (Future<Void> done : threads.invokeAll(Collections.nCopies(Integer.parseInt(words[0]), work))) {
        done.get();
      }
      System.out.println("done");
    }
    System.exit(0);
  }

  private static Map<String, Object> order(int count, String item) {
    // Each line is an object of its own, or Hessian would send one and refer to it.
    List<?> lines = IntStream.range(0, count).mapToObj(i -> Map.of("item", item, "count", 2, "weight", 0.25)).toList();
    return Map.of("id", 4294967297L, "customer", "Zhang San", "total", "19.90", "state", "OPEN", "lines", lines);
  }

  private static Void save(GenericService orders, Map<String, Object> order, int calls) {
    String[] types = {Orders.Order.class.getName()};
    for (int i = 0; i < calls; i++) {
      orders.$invoke("save", types, new Object[] {order});
    }
    return null;
  }
}
