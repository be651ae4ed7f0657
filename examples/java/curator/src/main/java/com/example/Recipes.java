package com.example;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.HashMap;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.CountDownLatch;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicInteger;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.DistributedBarrier;
import org.apache.curator.framework.recipes.barriers.DistributedDoubleBarrier;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderSelector;
import org.apache.curator.framework.recipes.leader.LeaderSelectorListenerAdapter;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.retry.RetryForever;
import org.apache.zookeeper.KeeperException.NoAuthException;

/**
 * Plain Curator recipes, on the ensemble in the first argument. Each line of standard input gets
 * one line in answer. A request with MILLIS answers whether it succeeded within that time.
 *
 * <pre>
 * mutex.acquire PATH MILLIS    mutex.release PATH    read.acquire PATH MILLIS
 * selector.start PATH ID       selector.leader PATH  selector.close PATH
 * latch.start PATH ID          latch.leader PATH     latch.close PATH      latch.await PATH MILLIS
 * long.add PATH N              long.get PATH         int.add PATH N        int.get PATH
 * barrier.set PATH             barrier.remove PATH   barrier.wait PATH MILLIS
 * double.enter PATH MEMBERS    double.leave PATH
 * </pre>
 */
public final class Recipes {
  private static final RetryForever RETRY = new RetryForever(10);

  private final CuratorFramework client;
  private final Map<String, InterProcessMutex> mutexes = new HashMap<>();
  private final Map<String, LeaderSelector> selectors = new HashMap<>();
  private final Map<String, LeaderLatch> latches = new HashMap<>();
  private final Map<String, DistributedDoubleBarrier> doubleBarriers = new HashMap<>();

  private Recipes(CuratorFramework client) {
    this.client = client;
  }

  public static void main(String[] args) throws Exception {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], RETRY)) {
      client.start();
      client.blockUntilConnected();
      Recipes recipes = new Recipes(client);
      System.out.println("ready");
      for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
        String[] words = in.nextLine().split(" ");
        try {
          System.out.println(recipes.answer(words[0], words[1], words.length > 2 ? words[2] : ""));
        } catch (NoAuthException refused) {
          System.out.println(refused);
        }
      }
    }
  }

  private Object answer(String request, String path, String arg) throws Exception {
    return switch (request) {
      case "mutex.acquire" -> mutexes
          .computeIfAbsent(path, p -> new InterProcessMutex(client, p))
          .acquire(Long.parseLong(arg), MILLISECONDS);
      case "read.acquire" -> new InterProcessReadWriteLock(client, path).readLock().acquire(Long.parseLong(arg), MILLISECONDS);
      case "selector.leader" -> selectors.get(path).getLeader().getId();
      case "latch.leader" -> latches.get(path).getLeader().getId();
      case "latch.await" -> latches.get(path).await(Long.parseLong(arg), MILLISECONDS);
      case "long.add" -> new DistributedAtomicLong(client, path, RETRY).add(Long.valueOf(arg)).postValue();
      case "long.get" -> new DistributedAtomicLong(client, path, RETRY).get().postValue();
      case "int.add" -> new DistributedAtomicInteger(client, path, RETRY).add(Integer.valueOf(arg)).postValue();
      case "int.get" -> new DistributedAtomicInteger(client, path, RETRY).get().postValue();
      case "barrier.wait" -> new DistributedBarrier(client, path).waitOnBarrier(Long.parseLong(arg), MILLISECONDS);
      default -> {
        perform(request, path, arg);
        yield "done";
      }
    };
  }

  private void perform(String request, String path, String arg) throws Exception {
    switch (request) {
      case "mutex.release" -> mutexes.get(path).release();
      case "selector.start" -> {
        selectors.put(path, new LeaderSelector(client, path, new LeadUntilClosed()));
        selectors.get(path).setId(arg);
        selectors.get(path).start();
      }
      case "selector.close" -> selectors.get(path).close();
      case "latch.start" -> {
        latches.put(path, new LeaderLatch(client, path, arg));
        latches.get(path).start();
      }
      case "latch.close" -> latches.get(path).close();
      case "barrier.set" -> new DistributedBarrier(client, path).setBarrier();
      case "barrier.remove" -> new DistributedBarrier(client, path).removeBarrier();
      case "double.enter" -> {
        doubleBarriers.put(path, new DistributedDoubleBarrier(client, path, Integer.parseInt(arg)));
        doubleBarriers.get(path).enter();
      }
      case "double.leave" -> doubleBarriers.get(path).leave();
      default -> throw new IllegalArgumentException("unknown request: " + request);
    }
  }

  private static final class LeadUntilClosed extends LeaderSelectorListenerAdapter {
    @Override
    public void takeLeadership(CuratorFramework client) throws InterruptedException {
      new CountDownLatch(1).await();
    }
  }
}
