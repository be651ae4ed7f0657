package com.example;

import java.io.IOException;
import java.io.OutputStream;
import org.apache.dubbo.config.annotation.DubboService;
import org.apache.dubbo.config.spring.context.annotation.EnableDubbo;
import org.springframework.boot.ApplicationArguments;
import org.springframework.boot.Banner;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;

/** {@link OrdersProvider} as a Spring Boot application, with no setting for how it stops. */
@SpringBootConfiguration
@EnableAutoConfiguration
@EnableDubbo
public class BootProvider {
  public static void main(String[] args) throws IOException {
    new SpringApplicationBuilder(BootProvider.class).bannerMode(Banner.Mode.OFF).run(args);

    System.out.println("ready");
    System.in.transferTo(OutputStream.nullOutputStream());
    System.exit(0);
  }

  @Bean
  @DubboService
  Orders orders(ApplicationArguments arguments) {
    return new OrdersProvider(arguments.getSourceArgs()[0]);
  }
}
