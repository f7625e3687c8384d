"""Files that are committed but made by code."""

import os


def assert_current(path, text):
    if os.environ.get("UPDATE_GENERATED"):
        path.write_text(text)
    assert text == path.read_text(), f"if the change to {path.name} is meant, run `make generated`"
