package com.example;

/** An interface whose types are erased in the definition of one that extends it. */
public interface Crud<T, K> {
  T byKey(K key);

  String store(T item);
}
