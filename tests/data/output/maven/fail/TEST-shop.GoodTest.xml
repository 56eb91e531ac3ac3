<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" version="3.0.2" name="shop.GoodTest" time="0.146" tests="2" errors="0" skipped="1" failures="0">
  <properties>
  </properties>
  <testcase name="adds" classname="shop.GoodTest" time="0.032"/>
  <testcase name="later" classname="shop.GoodTest" time="0.0">
    <skipped message="void shop.GoodTest.later() is @Disabled"/>
  </testcase>
</testsuite>