package com.example;

import java.io.IOException;
import java.io.OutputStream;
import java.time.DayOfWeek;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import org.apache.dubbo.rpc.RpcContext;

/**
 * Serves {@link Orders} under the name in its first argument, until standard input ends. Dubbo's
 * own system properties configure it.
 */
public final class OrdersProvider implements Orders {
  private final String name;

  OrdersProvider(String name) {
    this.name = name;
  }

  private final AtomicInteger packed = new AtomicInteger();

  public static void main(String[] args) throws IOException {
    ServiceConfig<Orders> service = new ServiceConfig<>();
    service.setInterface(Orders.class);
    service.setRef(new OrdersProvider(args[0]));
    DubboBootstrap.getInstance().service(service).start();

    System.out.println("ready");
    System.in.transferTo(OutputStream.nullOutputStream());
    System.exit(0);
  }

  @Override
  public String pack(String item, short count, List<Byte> sizes, DayOfWeek day) {
    return packed.incrementAndGet() + " " + item + " " + count + " " + sizes + " " + day;
  }

  @Override
  public int add(int a, int b) {
    return a + b;
  }

  @Override
  public long next(long id) {
    return id + 1;
  }

  @Override
  public String name(int delay) {
    // Not Thread.sleep, which would throw when Dubbo 2.7 stops and interrupts its threads.
    LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(delay));
    return name;
  }

  @Override
  public Object echo(Object value) {
    return value;
  }

  @Override
  public Order save(Order order) {
    return order;
  }

  @Override
  public String describe(Order order) {
    return String.format(
        "%d %s %s %s %d %s %s",
        order.id,
        Arrays.toString(order.customer.codePoints().toArray()),
        order.total,
        order.serial,
        order.placed.getTime(),
        Arrays.toString(order.signature),
        order.state);
  }

  @Override
  public byte[] reverse(byte[] data) {
    byte[] reversed = new byte[data.length];
    for (int i = 0; i < data.length; i++) {
      reversed[i] = data[data.length - 1 - i];
    }
    return reversed;
  }

  @Override
  public String find(long id) {
    return "by id";
  }

  @Override
  public String find(String customer) {
    return "by customer";
  }

  @Override
  public String find(Order example) {
    return "by example";
  }

  @Override
  public void reserve(String item) throws SoldOut {
    switch (item) {
      case "tea" -> throw new SoldOut("no tea is left: 没有");
      case "" -> throw new IllegalArgumentException("name an item");
      default -> {}
    }
  }

  @Override
  public Map<String, String> attachments(List<String> keys) {
    Map<String, String> found = new HashMap<>();
    for (String key : keys) {
      String value = RpcContext.getContext().getAttachment(key);
      if (value != null) {
        found.put(key, value);
        RpcContext.getServerContext().setAttachment("Re" + key, value);
      }
    }
    RpcContext.getServerContext().setObjectAttachment("Bytes", new byte[] {0, -1});
    if (found.containsKey("fail")) {
      throw new IllegalStateException("as asked");
    }
    return found;
  }

  @Override
  public Map<String, Object> loop() {
    Map<String, Object> map = new HashMap<>();
    map.put("self", map);
    return map;
  }
}
