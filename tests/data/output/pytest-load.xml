<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="0" skipped="0" tests="1" time="0.094" timestamp="2027-01-02T08:13:06.767318+00:00" ><testcase classname="" name="test_a" time="0.000"><error message="collection failure">ImportError while importing test module '/project/broken/test_a.py'.
Hint: make sure your test modules/packages have valid Python names.
Traceback:
/env/lib/python3.11/importlib/__init__.py:126: in import_module
    return _bootstrap._gcd_import(name[level:], package, level)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
test_a.py:1: in &lt;module&gt;
    import missing_module
E   ModuleNotFoundError: No module named 'missing_module'</error></testcase></testsuite></testsuites>