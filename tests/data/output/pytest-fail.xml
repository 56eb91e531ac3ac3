<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="3" skipped="2" tests="8" time="0.047" timestamp="2027-01-02T08:13:03.617747+00:00" ><testcase classname="test_calc" name="test_add" time="0.000" /><testcase classname="test_calc" name="test_total" time="0.001"><failure message="assert 3 == 4&#10; +  where 3 = sum([1, 2])">def test_total():
        print("===== 40 passed in 0.01s =====\n41 passed in 0.02s\nRan 9 tests in 0.001s\n\nOK")
        print("Found 7 errors.")
&gt;       assert sum([1, 2]) == 4
E       assert 3 == 4
E        +  where 3 = sum([1, 2])

test_calc.py:6: AssertionError</failure></testcase><testcase classname="test_calc" name="test_parse" time="0.002"><failure message="json.decoder.JSONDecodeError: Expecting property name enclosed in double quotes: line 1 column 2 (char 1)">tmp_path = PosixPath('/tmp/pytest-of-user/pytest-16/test_parse0')

    def test_parse(tmp_path):
&gt;       json.loads("{" + str(tmp_path))

test_calc.py:8: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 
/env/lib/python3.11/json/__init__.py:346: in loads
    return _default_decoder.decode(s)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^
/env/lib/python3.11/json/decoder.py:337: in decode
    obj, end = self.raw_decode(s, idx=_w(s, 0).end())
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

self = &lt;json.decoder.JSONDecoder object at 0x7f7ed229af50&gt;
s = '{/tmp/pytest-of-user/pytest-16/test_parse0', idx = 0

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

/env/lib/python3.11/json/decoder.py:353: JSONDecodeError</failure></testcase><testcase classname="test_calc" name="test_text[a - b]" time="0.000"><failure message="AssertionError: &lt;object object at 0x7f7ed28c5f80&gt;&#10;assert 'a - b' == 'c'&#10;  &#10;  - c&#10;  + a - b">text = 'a - b'

    @pytest.mark.parametrize("text", ["a - b", "c"])
&gt;   def test_text(text): assert text == "c", object()
                         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
E   AssertionError: &lt;object object at 0x7f7ed28c5f80&gt;
E   assert 'a - b' == 'c'
E     
E     - c
E     + a - b

test_calc.py:10: AssertionError</failure></testcase><testcase classname="test_calc" name="test_text[c]" time="0.000" /><testcase classname="test_calc" name="test_skipped" time="0.000"><skipped type="pytest.skip" message="later">/project/calc/test_calc.py:11: later</skipped></testcase><testcase classname="test_calc" name="test_known" time="0.000"><skipped type="pytest.xfail" message="" /></testcase><testcase classname="test_calc" name="test_teardown" time="0.000"><error message="failed on teardown with &quot;OSError: teardown broke&quot;">@pytest.fixture
    def leaky():
        yield
&gt;       raise OSError("teardown broke")
E       OSError: teardown broke

test_calc.py:18: OSError</error></testcase></testsuite></testsuites>