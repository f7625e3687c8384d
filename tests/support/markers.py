"""The marker `slow`, which keeps a test out of `make test-fast`.

There is no list of slow tests. A fixture, helper or test that takes long, or needs root or a package, calls `slow()`.
When pytest collects a test, it follows the names that the test and its fixtures use, through the helpers under
tests/. If they lead to `slow` or to the module `subprocess`, the test gets the marker.

The rest of this file is a pytest plugin that does so, and that catches what the names did not show.
"""

import inspect
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pytest

MAX_FAST_CPU_SECONDS = 5

_is_in_fast_test = False


def slow(reason):
    """Declare that every test that uses the calling function is slow. `reason` completes "The test ..."."""
    if _is_in_fast_test:
        pytest.fail(f"The test {reason}, but lacks the marker `slow`. Call slow() in the test or in its fixture.")


def _names_in(code):
    yield from code.co_names
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _names_in(constant)


def _is_ours(module_name):
    return str(module_name).startswith("tests.")


def _used_by(thing):
    """Give what a function, a class or a table of them refers to."""
    if isinstance(thing, dict):
        return list(thing.values())
    if inspect.isclass(thing) and _is_ours(thing.__module__):
        return [*thing.__bases__, *vars(thing).values()]
    if not (inspect.isfunction(thing) and _is_ours(thing.__module__)):
        return []
    if hasattr(thing, "hypothesis"):
        return [thing.hypothesis.inner_test]
    function = inspect.unwrap(thing)
    names = set(_names_in(function.__code__))
    used = [function.__globals__.get(name) for name in names]
    modules = [each for each in used if inspect.ismodule(each) and _is_ours(each.__name__)]
    return used + [getattr(module, name, None) for module in modules for name in names]


def leads_to_slow(*things):
    waiting, seen = list(things), set()
    while waiting:
        thing = waiting.pop()
        if thing is slow or thing is subprocess:
            return True
        if id(thing) not in seen:
            seen.add(id(thing))
            waiting += _used_by(thing)
    return False


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses.
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = [each.func for overrides in item._fixtureinfo.name2fixturedefs.values() for each in overrides]
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if leads_to_slow(item.function, parameters, *fixtures):
            item.add_marker("slow")


def _notice_python(event, arguments):
    """The code under test starts Python too, as when it trains a model."""
    if event == "subprocess.Popen" and Path(str(arguments[0])).parent == Path(sys.executable).parent:
        slow("starts another Python")


def pytest_configure():
    sys.addaudithook(_notice_python)


def _run_watched(item):
    global _is_in_fast_test
    _is_in_fast_test = not item.get_closest_marker("slow")
    started = time.thread_time()
    try:
        result = yield
        seconds = time.thread_time() - started
        # Only a warning, since the figure depends on the machine.
        if _is_in_fast_test and seconds > MAX_FAST_CPU_SECONDS:
            message = f"The test took {seconds:.0f} s of CPU. Call slow() in the helper that takes so long."
            warnings.warn(message, stacklevel=1)
        return result
    finally:
        _is_in_fast_test = False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    return (yield from _run_watched(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    return (yield from _run_watched(item))
