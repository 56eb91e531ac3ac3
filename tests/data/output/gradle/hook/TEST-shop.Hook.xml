<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.Hook" tests="1" skipped="0" failures="1" errors="0" timestamp="2027-01-02T12:24:49.142Z" time="0.051">
  <properties/>
  <testcase name="initializationError" classname="shop.Hook" time="0.005">
    <failure message="java.lang.IllegalStateException: no database" type="java.lang.IllegalStateException">java.lang.IllegalStateException: no database
	at shop.Hook.up(Hook.java:4)
	at java.base/java.lang.reflect.Method.invoke(Method.java:569)
	at java.base/java.util.ArrayList.forEach(ArrayList.java:1511)
</failure>
  </testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
