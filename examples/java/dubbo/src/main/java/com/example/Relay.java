package com.example;

import java.io.IOException;
import java.io.OutputStream;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import org.apache.dubbo.rpc.RpcContext;

/**
 * A {@link Greeter} in a chain of them, which passes its caller's lane on to the next.
 *
 * <p>The first argument is its name. Each further one is a group to serve, as {@code
 * GROUP,PROTOCOL,PORT}, which may go on with {@code ,NEXT_GROUP} and then {@code ,URL}.
 */
public final class Relay implements Greeter {
  private final String name;
  private final ReferenceConfig<Greeter> next;

  Relay(String name, ReferenceConfig<Greeter> next) {
    this.name = name;
    this.next = next;
  }

  @Override
  public String whoIsThere() {
    String lane = RpcContext.getContext().getInvocation().getAttachment("dubbo.tag");
    String self = name + "(" + (lane == null ? "" : lane) + ")";
    if (next == null) {
      return self;
    }
    Greeter greeter = next.get();
    // A URL leads to a sidecar, which finds the lane in the baggage that Dubbo passes on.
    if (next.getUrl() == null) {
      RpcContext.getContext().setAttachment("dubbo.tag", lane);
    }
    return self + " " + greeter.whoIsThere();
  }

  public static void main(String[] args) throws IOException {
    DubboBootstrap dubbo = DubboBootstrap.getInstance();
    for (int i = 1; i < args.length; i++) {
      String[] words = args[i].split(",");
      ServiceConfig<Greeter> service = new ServiceConfig<>();
      service.setInterface(Greeter.class);
      service.setGroup(words[0]);
      service.setProtocol(new ProtocolConfig(words[1], Integer.parseInt(words[2])));
      service.setRef(new Relay(args[0], words.length > 3 ? reference(words) : null));
      dubbo.service(service);
    }
    dubbo.start();

    System.out.println("ready");
    System.in.transferTo(OutputStream.nullOutputStream());
    System.exit(0);
  }

  private static ReferenceConfig<Greeter> reference(String[] words) {
    ReferenceConfig<Greeter> reference = new ReferenceConfig<>();
    reference.setInterface(Greeter.class);
    reference.setGroup(words[3]);
    reference.setUrl(words.length > 4 ? words[4] : null);
    reference.setScope("remote");
    reference.setCheck(false);
    reference.setTimeout(60_000);
    return reference;
  }
}
