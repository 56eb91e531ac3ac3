<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="7" skipped="2" tests="12" time="0.041" timestamp="2027-01-02T08:13:08.412734+00:00" ><testcase classname="test_unit.Unit" name="test_equal" time="0.000"><failure message="AssertionError: 3 != 4">self = &lt;test_unit.Unit testMethod=test_equal&gt;

&gt;   def test_equal(self): self.assertEqual(3, 4)
                          ^^^^^^^^^^^^^^^^^^^^^^
E   AssertionError: 3 != 4

test_unit.py:4: AssertionError</failure></testcase><testcase classname="test_unit.Unit" name="test_known" time="0.000"><skipped type="pytest.xfail" message="" /></testcase><testcase classname="test_unit.Unit" name="test_many" time="0.004"><failure message="AssertionError: 1 != 0">self = &lt;test_unit.Unit testMethod=test_many&gt;

    def test_many(self):
        for i in range(6):
&gt;           with self.subTest(i=i): self.assertEqual(i, 0)
                                    ^^^^^^^^^^^^^^^^^^^^^^
E           AssertionError: 1 != 0

test_unit.py:8: AssertionError</failure><failure message="AssertionError: 2 != 0">self = &lt;test_unit.Unit testMethod=test_many&gt;

    def test_many(self):
        for i in range(6):
&gt;           with self.subTest(i=i): self.assertEqual(i, 0)
                                    ^^^^^^^^^^^^^^^^^^^^^^
E           AssertionError: 2 != 0

test_unit.py:8: AssertionError</failure><failure message="AssertionError: 3 != 0">self = &lt;test_unit.Unit testMethod=test_many&gt;

    def test_many(self):
        for i in range(6):
&gt;           with self.subTest(i=i): self.assertEqual(i, 0)
                                    ^^^^^^^^^^^^^^^^^^^^^^
E           AssertionError: 3 != 0

test_unit.py:8: AssertionError</failure><failure message="AssertionError: 4 != 0">self = &lt;test_unit.Unit testMethod=test_many&gt;

    def test_many(self):
        for i in range(6):
&gt;           with self.subTest(i=i): self.assertEqual(i, 0)
                                    ^^^^^^^^^^^^^^^^^^^^^^
E           AssertionError: 4 != 0

test_unit.py:8: AssertionError</failure><failure message="AssertionError: 5 != 0">self = &lt;test_unit.Unit testMethod=test_many&gt;

    def test_many(self):
        for i in range(6):
&gt;           with self.subTest(i=i): self.assertEqual(i, 0)
                                    ^^^^^^^^^^^^^^^^^^^^^^
E           AssertionError: 5 != 0

test_unit.py:8: AssertionError</failure></testcase><testcase classname="test_unit.Unit" name="test_ok" time="0.000" /><testcase classname="test_unit.Unit" name="test_parse" time="0.001"><failure message="json.decoder.JSONDecodeError: Expecting property name enclosed in double quotes: line 1 column 2 (char 1)">self = &lt;test_unit.Unit testMethod=test_parse&gt;

&gt;   def test_parse(self): json.loads("{")
                          ^^^^^^^^^^^^^^^

test_unit.py:5: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 
/env/lib/python3.11/json/__init__.py:346: in loads
    return _default_decoder.decode(s)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^
/env/lib/python3.11/json/decoder.py:337: in decode
    obj, end = self.raw_decode(s, idx=_w(s, 0).end())
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

self = &lt;json.decoder.JSONDecoder object at 0x7fbc471f2d90&gt;, s = '{', idx = 0

    def raw_decode(self, s, idx=0):
        """Decode a JSON document from ``s`` (a ``str`` beginning with
        a JSON document) and return a 2-tuple of the Python
        representation and the index in ``s`` where the document ended.
    
        This can be used to decode a JSON document from a string that may
        have extraneous data at the end.
    
        """
        try:
&gt;           obj, end = self.scan_once(s, idx)
                       ^^^^^^^^^^^^^^^^^^^^^^
E           json.decoder.JSONDecodeError: Expecting property name enclosed in double quotes: line 1 column 2 (char 1)

/env/lib/python3.11/json/decoder.py:353: JSONDecodeError</failure></testcase><testcase classname="test_unit.Unit" name="test_skipped" time="0.000"><skipped type="pytest.skip" message="later">/project/unit/test_unit.py:9: later</skipped></testcase></testsuite></testsuites>