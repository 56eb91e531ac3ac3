<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.GoodTest" tests="2" skipped="1" failures="0" errors="0" timestamp="2027-01-02T12:24:48.847Z" time="0.253">
  <properties/>
  <testcase name="adds()" classname="shop.GoodTest" time="0.13"/>
  <testcase name="later()" classname="shop.GoodTest" time="0.008">
    <skipped/>
  </testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
