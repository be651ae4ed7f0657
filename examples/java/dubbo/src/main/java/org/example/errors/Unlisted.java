package org.example.errors;

/** Is outside the packages of the services, so Dubbo 3.3 refuses to send it. */
public final class Unlisted extends RuntimeException {
  public Unlisted(String message) {
    super(message);
  }
}
