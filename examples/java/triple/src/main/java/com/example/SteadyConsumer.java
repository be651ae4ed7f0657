package com.example;

import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import org.apache.dubbo.rpc.service.GenericService;

/**
 * Keeps calling {@link Orders#name} in four ways: typed and generic, each without retries and with
 * Dubbo's default of two.
 *
 * <p>Each line of input is answered with the counts so far, such as {@code
 * {generic/failed=1, generic/left=99, typed-retrying/left=100}}.
 */
public final class SteadyConsumer {
  private static final Map<String, Integer> COUNTS = new ConcurrentSkipListMap<>();
  private static final int THREADS = 40; // for each way, so that each provider has some open
  private static final int DELAY = 1500; // milliseconds that a call takes

  public static void main(String[] args) {
    DubboBootstrap.getInstance().start();
    for (boolean retrying : new boolean[] {false, true}) {
      String suffix = retrying ? "-retrying" : "";
      Orders typed = (Orders) refer(false, retrying);
      keepCalling("typed" + suffix, () -> typed.name(DELAY));
      GenericService generic = (GenericService) refer(true, retrying);
      keepCalling("generic" + suffix, () -> generic.$invoke("name", new String[] {"int"}, new Object[] {DELAY}));
    }

    System.out.println("ready");
    for (Scanner in = new Scanner(System.in); in.hasNextLine(); in.nextLine()) {
      System.out.println(COUNTS);
    }
    System.exit(0);
  }

  private static Object refer(boolean generic, boolean retrying) {
    ReferenceConfig<Object> reference = new ReferenceConfig<>();
    reference.setInterface(Orders.class.getName());
    reference.setGeneric(String.valueOf(generic));
    reference.setTimeout(60_000);
    if (!retrying) {
      reference.setRetries(0);
    }
    return reference.get();
  }

  private static void keepCalling(String way, Supplier<Object> call) {
    for (int i = 0; i < THREADS; i++) {
      long offset = DELAY * i / THREADS; // so that the calls do not all end together
      new Thread(
              () -> {
                LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(offset));
                while (true) {
                  COUNTS.merge(way + "/" + answerOf(call), 1, Integer::sum);
                }
              })
          .start();
    }
  }

  private static Object answerOf(Supplier<Object> call) {
    try {
      return call.get();
    } catch (RuntimeException e) {
      System.err.println(e);
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(DELAY));
      return "failed";
    }
  }
}
