package com.example;

import java.io.Serializable;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.sql.Timestamp;
import java.time.DayOfWeek;
import java.time.LocalDateTime;
import java.util.Date;
import java.util.List;
import java.util.Map;

/** The interface that is called with JSON. It has each kind of value and of failure. */
public interface Orders {
  int add(int a, int b);

  /** Says how often it has run, and what it has got. */
  String pack(String item, short count, List<Byte> sizes, DayOfWeek day);

  long next(long id);

  /** Answers with the provider's name, after that many milliseconds. */
  String name(int delay);

  /** Returns its argument. */
  Object echo(Object value);

  /** Returns its argument. */
  Order save(Order order);

  /** Says what Java sees, so that a mistake on the way in cannot hide one on the way out. */
  String describe(Order order);

  byte[] reverse(byte[] data);

  String find(long id);

  String find(String customer);

  String find(Order example);

  void reserve(String item) throws SoldOut;

  /** Returns a map that contains itself. */
  Map<String, Object> loop();

  /**
   * Returns the call's attachments that have these keys. Each also goes back as an attachment, with
   * "Re" before its key. It then throws if one is "fail".
   */
  Map<String, String> attachments(List<String> keys);

  enum State {
    OPEN,
    PAID
  }

  final class Line implements Serializable {
    public String item;
    public short count;
    public double weight;
  }

  final class Order implements Serializable {
    public long id;
    public String customer;
    public BigDecimal total;
    public BigInteger serial;
    public Date placed;
    public Timestamp paid;
    public LocalDateTime due;
    public byte[] signature;
    public State state;
    public List<Line> lines;
    public Map<String, Long> counters;
  }

  final class SoldOut extends Exception {
    public SoldOut(String message) {
      super(message);
    }
  }
}
