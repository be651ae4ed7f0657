package com.example;

/** The one Dubbo service of these examples. */
public interface Greeter {
  /** Returns the name of the provider that took the call. */
  String whoIsThere();
}
