import pytest

from forewarn_common.durations import format_rounded


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0.2, "0 seconds"),
        (45, "45 seconds"),
        (59.9, "1 minute"),
        (95, "1.6 minutes"),
        (3599, "1 hour"),
        (5400, "1.5 hours"),
        (405_453, "4.7 days"),
        (365 * 86400, "365 days"),
    ],
)
def test_people_read_one_rounded_unit(seconds, text):
    assert format_rounded(seconds) == text
