<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.GoodTest" tests="2" skipped="1" failures="0" errors="0" timestamp="2027-01-02T12:24:22.842Z" time="0.227">
  <properties/>
  <testcase name="adds()" classname="shop.GoodTest" time="0.074"/>
  <testcase name="later()" classname="shop.GoodTest" time="0.003">
    <skipped/>
  </testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
