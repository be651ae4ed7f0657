package com.example;

import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanContext;
import io.opentelemetry.sdk.trace.ReadableSpan;
import java.io.IOException;
import java.io.OutputStream;
import java.util.TreeMap;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.TracingConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/** A provider with Dubbo's tracing on. Dubbo's own system properties configure the rest. */
public final class TracedProvider {
  public interface Traced {
    /** Gives the trace, the ID and the state of the parent of the provider's span. */
    String parent();
  }

  public static final class Answer implements Traced {
    @Override
    public String parent() {
      SpanContext parent = ((ReadableSpan) Span.current()).getParentSpanContext();
      var state = new TreeMap<>(parent.getTraceState().asMap());
      return parent.getTraceId() + " " + parent.getSpanId() + " " + state;
    }
  }

  public static void main(String[] args) throws IOException {
    TracingConfig tracing = new TracingConfig();
    tracing.setEnabled(true);
    tracing.getSampling().setProbability(1f);
    ServiceConfig<Traced> service = new ServiceConfig<>();
    service.setInterface(Traced.class);
    service.setRef(new Answer());
    DubboBootstrap.getInstance().tracing(tracing).service(service).start();

    System.out.println("ready");
    System.in.transferTo(OutputStream.nullOutputStream());
    System.exit(0);
  }
}
