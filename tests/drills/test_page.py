"""docs/drills.md says what the drills say, and its example is one of them."""

from drills.page import page
from tests.support.generated import assert_current
from tests.support.processes import REPOSITORY


def test_the_page_is_current():
    assert_current(REPOSITORY / "docs/drills.md", page())
