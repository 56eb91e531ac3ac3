<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.GoodTest" tests="2" skipped="1" failures="0" errors="0" timestamp="2027-01-02T12:23:44.807Z" time="0.243">
  <properties/>
  <testcase name="adds()" classname="shop.GoodTest" time="0.135"/>
  <testcase name="later()" classname="shop.GoodTest" time="0.001">
    <skipped/>
  </testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
