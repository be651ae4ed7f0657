package com.example;

import java.lang.reflect.Field;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;
import org.apache.dubbo.common.Version;
import org.apache.dubbo.common.config.configcenter.ConfigurationListener;
import org.apache.dubbo.common.extension.ExtensionLoader;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import org.apache.dubbo.rpc.AsyncRpcResult;
import org.apache.dubbo.rpc.Invocation;
import org.apache.dubbo.rpc.Invoker;
import org.apache.dubbo.rpc.Result;
import org.apache.dubbo.rpc.RpcContext;
import org.apache.dubbo.rpc.RpcException;
import org.apache.dubbo.rpc.cluster.Cluster;
import org.apache.dubbo.rpc.cluster.Directory;
import org.apache.dubbo.rpc.cluster.LoadBalance;
import org.apache.dubbo.rpc.cluster.governance.GovernanceRuleRepository;
import org.apache.dubbo.rpc.cluster.support.AbstractClusterInvoker;
import org.apache.dubbo.rpc.cluster.support.wrapper.AbstractCluster;

/**
 * A consumer that says which providers its routing rules leave for a call, and calls none.
 *
 * <p>{@code refer MARK version=1 region=hz} makes a new reference, once this application's own
 * condition rule contains MARK. {@code find 7 user=a} calls a method with an argument and
 * attachments. The answer is a line like {@code [10.0.0.1:20880 10.0.0.2:20880]}.
 */
public final class Routes {
  /** The service, which needs no provider that runs. */
  public interface Routed {
    String find(long id);

    String findAll();

    String save(String name, boolean urgent);
  }

  /** Takes the place of the failover, which would call one of the providers. */
  public static final class Listing extends AbstractCluster {
    @Override
    protected <T> AbstractClusterInvoker<T> doJoin(Directory<T> directory) {
      return new AbstractClusterInvoker<>(directory) {
        @Override
        protected Result doInvoke(Invocation call, List<Invoker<T>> left, LoadBalance unused) {
          String addresses =
              left.stream()
                  .map(provider -> provider.getUrl().getAddress())
                  .sorted()
                  .collect(Collectors.joining(" ", "[", "]"));
          return AsyncRpcResult.newDefaultAsyncResult(addresses, call);
        }
      };
    }
  }

  public static void main(String[] args) throws Exception {
    DubboBootstrap.getInstance().start();
    ExtensionLoader.getExtensionLoader(Cluster.class).addExtension("listing", Listing.class);
    ReferenceConfig<Routed> reference = refer(new HashMap<>());
    reference.get();
    ConfigurationListener ownRouter = applicationRouter();
    BlockingQueue<String> ownRules = new LinkedBlockingQueue<>();
    ExtensionLoader.getExtensionLoader(GovernanceRuleRepository.class)
        .getDefaultExtension()
        .addListener(
            args[0] + ".condition-router",
            event -> {
              ownRouter.process(event);
              ownRules.add("" + event.getContent());
            });
    System.out.println("ready");

    for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
      String[] words = in.nextLine().split(" ");
      Map<String, String> pairs = new HashMap<>();
      for (int i = 2; i < words.length; i++) {
        pairs.put(words[i].split("=")[0], words[i].split("=")[1]);
      }
      if (words[0].equals("refer")) {
        while (!ownRules.take().contains(words[1])) {}
        ReferenceConfig<Routed> before = reference;
        reference = refer(pairs);
        reference.get();
        before.destroy();
        System.out.println("referred");
      } else {
        System.out.println(call(reference.get(), words[0], words[1], pairs));
      }
    }
    System.exit(0);
  }

  /** All references share this router, and Dubbo 3 stops its listening when one is destroyed. */
  private static ConfigurationListener applicationRouter() throws ReflectiveOperationException {
    String kind = Version.getVersion().startsWith("2.") ? "" : "router.state.State";
    Class<?> type = Class.forName("org.apache.dubbo.rpc.cluster." + kind + "RouterFactory");
    Object factory = ExtensionLoader.getExtensionLoader(type).getExtension("app");
    Field router = factory.getClass().getDeclaredField("router");
    router.setAccessible(true);
    return (ConfigurationListener) router.get(factory);
  }

  private static ReferenceConfig<Routed> refer(Map<String, String> parameters) {
    ReferenceConfig<Routed> reference = new ReferenceConfig<>();
    reference.setInterface(Routed.class);
    reference.setCheck(false);
    reference.setLazy(true);
    reference.setCluster("listing");
    reference.setVersion(parameters.remove("version"));
    reference.setGroup(parameters.remove("group"));
    reference.setTag(parameters.remove("dubbo.tag"));
    reference.setParameters(parameters);
    return reference;
  }

  private static String call(
      Routed service, String method, String argument, Map<String, String> attachments) {
    RpcContext.getContext().clearAttachments();
    attachments.forEach((key, value) -> RpcContext.getContext().setAttachment(key, value));
    try {
      return switch (method) {
        case "find" -> service.find(Long.parseLong(argument));
        case "save" -> service.save(argument, true);
        default -> service.findAll();
      };
    } catch (RpcException e) {
      return e.isNoInvokerAvailableAfterFilter() ? "[]" : e.toString();
    }
  }
}
