<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.CalcTest$Cart" tests="1" skipped="0" failures="0" errors="0" timestamp="2027-01-02T12:22:52.083Z" time="0.001">
  <properties/>
  <testcase name="isEmpty()" classname="shop.CalcTest$Cart" time="0.0"/>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
