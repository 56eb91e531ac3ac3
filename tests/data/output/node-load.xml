<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testcase name="adds" time="0.000634" classname="test"/>
	<testcase name="totals" time="0.001172" classname="test" failure="Expected values to be strictly equal:3 !== 4">
		<failure type="testCodeFailure" message="Expected values to be strictly equal:3 !== 4">
[Error [ERR_TEST_FAILURE]: Expected values to be strictly equal:

3 !== 4
] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:
  
  3 !== 4
  
      at TestContext.&lt;anonymous> (/project/node/a.test.js:3:111)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7) {
    generatedMessage: true,
    code: 'ERR_ASSERTION',
    actual: 3,
    expected: 4,
    operator: 'strictEqual'
  }
}
		</failure>
	</testcase>
	<testsuite name="cart" time="0.001044" disabled="0" errors="0" tests="2" failures="1" skipped="0" >
		<testcase name="is empty" time="0.000116" classname="test"/>
		<testcase name="has items" time="0.000778" classname="test" failure="Expected values to be strictly deep-equal:+ actual - expected  [+   1-   2  ]">
			<failure type="testCodeFailure" message="Expected values to be strictly deep-equal:+ actual - expected  [+   1-   2  ]">
Error [ERR_TEST_FAILURE]: Expected values to be strictly deep-equal:
+ actual - expected

  [
+   1
-   2
  ]
    at async Promise.all (index 0) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: Expected values to be strictly deep-equal:
  + actual - expected
  
    [
  +   1
  -   2
    ]
      at TestContext.&lt;anonymous> (/project/node/a.test.js:4:81)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Suite.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Promise.all (index 0)
      at async Suite.run (node:internal/test_runner/test:1135:7)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7) {
    generatedMessage: true,
    code: 'ERR_ASSERTION',
    actual: [ 1 ],
    expected: [ 2 ],
    operator: 'deepStrictEqual'
  }
}
			</failure>
		</testcase>
	</testsuite>
	<testcase name="later" time="0.000065" classname="test">
		<skipped type="skipped" message="true"/>
	</testcase>
	<testcase name="some day" time="0.000052" classname="test" failure="not yet">
		<skipped type="todo" message="true"/>
		<failure type="testCodeFailure" message="not yet">
[Error [ERR_TEST_FAILURE]: not yet] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: not yet
      at TestContext.&lt;anonymous> (/project/node/a.test.js:6:48)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7)
}
		</failure>
	</testcase>
	<testcase name="/project/node/load.js" time="0.020008" classname="test" failure="test failed">
		<failure type="testCodeFailure" message="test failed">
[Error: test failed] { code: 'ERR_TEST_FAILURE', failureType: 'testCodeFailure', cause: 'test failed', exitCode: 1, signal: null }
		</failure>
	</testcase>
	<!-- tests 7 -->
	<!-- suites 1 -->
	<!-- pass 2 -->
	<!-- fail 3 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 75.000871 -->
</testsuites>
