"""A pytest plugin that deals the tests out to the workers so that all finish at about the same time.

A worker takes a whole group, and so starts the group's shared fixtures once. Groups go in the order of collection.
"""

import pytest

SHARED_FOLDERS = ("tests/guest/",)
"""Each is one group. Anywhere else, a file is a group."""

LONGEST = (
    "tests/guest/",
    "tests/e2e/test_main_job.py",
    "tests/drills/test_drills.py",
    "tests/e2e/test_maintenance.py",
)
"""The groups that take minutes. They go first, then the others that have a slow test, then the rest."""


def group_of(item):
    path = item.nodeid.partition("::")[0]
    return next((folder for folder in SHARED_FOLDERS if path.startswith(folder)), path)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(group_of(item)))
    yield
    slow_groups = [group_of(item) for item in items if item.get_closest_marker("slow")]
    places = {group: place for place, group in enumerate(dict.fromkeys([*LONGEST, *slow_groups]))}
    items.sort(key=lambda item: places.get(group_of(item), len(places)))
