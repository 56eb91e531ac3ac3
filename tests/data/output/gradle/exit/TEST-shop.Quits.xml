<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.Quits" tests="1" skipped="1" failures="0" errors="0" timestamp="2027-01-02T12:24:23.082Z" time="0.373">
  <properties/>
  <testcase name="quits()" classname="shop.Quits" time="0.372">
    <skipped/>
  </testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
