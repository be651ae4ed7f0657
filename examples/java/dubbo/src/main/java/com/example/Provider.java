package com.example;

import java.io.IOException;
import java.io.OutputStream;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/**
 * Serves {@link Greeter} under the name in its first argument, until standard input ends.
 *
 * <p>Dubbo's own system properties configure it. With {@code -Ddubbo.registry.address=N/A} it
 * registers nothing, and so stands for a provider in any language that has a sidecar.
 */
public final class Provider {
  public static void main(String[] args) throws IOException {
    ServiceConfig<Greeter> service = new ServiceConfig<>();
    service.setInterface(Greeter.class);
    service.setRef(new Named(args[0]));
    DubboBootstrap.getInstance().service(service).start();

    System.out.println("ready");
    System.in.transferTo(OutputStream.nullOutputStream());
    System.exit(0);
  }

  /** Public, because Dubbo generates code that calls it. */
  public static final class Named implements Greeter {
    private final String name;

    Named(String name) {
      this.name = name;
    }

    @Override
    public String whoIsThere() {
      return name;
    }
  }
}
