package com.example;

import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.IntConsumer;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.ExponentialBackoffRetry;
import org.apache.curator.x.discovery.ServiceCache;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.details.ServiceCacheListener;
import org.apache.dubbo.common.URL;
import org.apache.dubbo.config.ApplicationConfig;
import org.apache.dubbo.config.MetadataReportConfig;
import org.apache.dubbo.registry.NotifyListener;
import org.apache.dubbo.registry.RegistryFactory;
import org.apache.dubbo.rpc.model.ApplicationModel;
import org.apache.dubbo.rpc.model.FrameworkModel;

/**
 * Many callers that follow one service, each with its own connections and caches. The arguments are
 * the ensemble, the session timeout in milliseconds, and "curator", "interface" or "application".
 *
 * <p>Its input and output are those of test/bench/callers.
 */
public final class Callers {
  private final String ensemble;
  private final int sessionTimeout;

  private Callers(String ensemble, int sessionTimeout) {
    this.ensemble = ensemble;
    this.sessionTimeout = sessionTimeout;
  }

  public static void main(String[] args) throws Exception {
    Callers callers = new Callers(args[0], Integer.parseInt(args[1]));
    List<Callable<Void>> running = new ArrayList<>(); // each one closes a caller
    ExecutorService closing = Executors.newCachedThreadPool();
    System.out.println("ready");
    for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
      String[] words = in.nextLine().split(" ");
      // ZooKeeper's client sleeps as it closes.
      for (Future<Void> closed : closing.invokeAll(running)) {
        closed.get();
      }
      running.clear();
      System.out.println("stopped");
      int count = Integer.parseInt(words[0]);
      Agreement agreement = new Agreement(count);
      for (int i = 0; i < count; i++) {
        int caller = i;
        IntConsumer sees = instances -> agreement.set(caller, instances);
        running.add(
            args[2].equals("curator")
                ? callers.curator(words[1], sees)
                : callers.dubbo(words[1], args[2].equals("application"), sees));
      }
    }
    System.exit(0);
  }

  private Callable<Void> curator(String service, IntConsumer sees) throws Exception {
    CuratorFramework client =
        CuratorFrameworkFactory.newClient(ensemble, sessionTimeout, sessionTimeout, new ExponentialBackoffRetry(1000, 3));
    client.start();
    ServiceCache<String> cache =
        ServiceDiscoveryBuilder.builder(String.class).client(client).basePath("/services").build()
            .serviceCacheBuilder().name(service).build();
    cache.addListener(
        new ServiceCacheListener() {
          @Override
          public void cacheChanged() {
            sees.accept(cache.getInstances().size());
          }

          @Override
          public void stateChanged(CuratorFramework client, ConnectionState state) {}
        });
    cache.start();
    sees.accept(cache.getInstances().size());
    return () -> {
      cache.close();
      client.close();
      return null;
    };
  }

  /** Subscribes as a consumer's directory does, but makes no invokers. */
  private Callable<Void> dubbo(String service, boolean byApplication, IntConsumer sees) {
    FrameworkModel framework = new FrameworkModel();
    ApplicationModel application = framework.newApplication();
    ApplicationConfig config = new ApplicationConfig("caller");
    config.setQosEnable(false);
    config.setEnableFileCache(false);
    application.getApplicationConfigManager().setApplication(config);
    // By default Dubbo passes on one change in 5 s, and writes each list to a file.
    String address = "zookeeper://" + ensemble.replaceFirst(",", "?backup=")
        + "&session=" + sessionTimeout + "&timeout=" + sessionTimeout + "&delay-notification=0&file.cache=false";
    if (byApplication) {
      application.getApplicationConfigManager().addMetadataReport(new MetadataReportConfig(address));
    }
    application.getDeployer().initialize();

    URL registry = URL.valueOf(address + "&application=caller").setScopeModel(application);
    if (byApplication) {
      registry = registry.setProtocol("service-discovery-registry").addParameter("registry", "zookeeper");
    }
    URL consumer =
        URL.valueOf("consumer://127.0.0.1/" + service + "?application=caller&side=consumer&interface=" + service
                + "&category=providers,configurators,routers")
            .setScopeModel(application.getDefaultModule());
    application.getExtensionLoader(RegistryFactory.class).getExtension(registry.getProtocol()).getRegistry(registry)
        .subscribe(consumer, new Listener(consumer, sees));
    return Executors.callable(framework::destroy, null);
  }

  private record Listener(URL consumer, IntConsumer sees) implements NotifyListener {
    @Override
    public URL getConsumerUrl() {
      return consumer;
    }

    @Override
    public void notify(List<URL> urls) {
      // The rules come here too, and there are none.
      if (!urls.isEmpty() && !urls.get(0).getProtocol().equals("empty")) {
        sees.accept(urls.size());
      }
    }
  }

  /** Prints a line whenever the last caller comes to see as many instances as the others. */
  private static final class Agreement {
    private final int[] seen;

    Agreement(int callers) {
      seen = new int[callers];
    }

    synchronized void set(int caller, int instances) {
      if (seen[caller] == instances) {
        return;
      }
      seen[caller] = instances;
      for (int other : seen) {
        if (other != instances) {
          return;
        }
      }
      System.out.println(instances + " " + ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now()));
    }
  }
}
