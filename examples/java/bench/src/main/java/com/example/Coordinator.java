package com.example;

import java.util.Collections;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryForever;

/**
 * Repeats one of Curator's recipes, on the ensemble in the first argument. Each line of input is
 * "lock" or "counter", a path, a number of threads and the repeats for each. The answer is "done".
 */
public final class Coordinator {
  private static final RetryForever RETRY = new RetryForever(1);

  public static void main(String[] args) throws Exception {
    CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], RETRY);
    client.start();
    client.blockUntilConnected();
    ExecutorService threads = Executors.newCachedThreadPool();
    System.out.println("ready");
    for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
      String[] words = in.nextLine().split(" ");
      Callable<Void> work = () -> repeat(client, words[0], words[1], Integer.parseInt(words[3]));
      for (Future<Void> done : threads.invokeAll(Collections.nCopies(Integer.parseInt(words[2]), work))) {
        done.get();
      }
      System.out.println("done");
    }
    System.exit(0);
  }

  private static Void repeat(CuratorFramework client, String recipe, String path, int times) throws Exception {
    InterProcessMutex mutex = new InterProcessMutex(client, path);
    DistributedAtomicLong counter = new DistributedAtomicLong(client, path, RETRY);
    for (int i = 0; i < times; i++) {
      if (recipe.equals("lock")) {
        mutex.acquire();
        mutex.release();
      } else if (!counter.increment().succeeded()) {
        throw new IllegalStateException("the counter was not raised");
      }
    }
    return null;
  }
}
