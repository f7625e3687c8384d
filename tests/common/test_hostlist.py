from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn_common.problems import BadValueError
from forewarn_common.slurm.hostlist import expand_hostlist


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("r[1-2]n[09-10],g[9-10],x7", "r1n09 r1n10 r2n09 r2n10 g9 g10 x7"),
        ("n[1,3-4]-ib", "n1-ib n3-ib n4-ib"),
        ("a, b", "a b"),
        ("None assigned", ""),
        ("", ""),
    ],
)
def test_expansion(text, hosts):
    assert expand_hostlist(text) == hosts.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n[1-4", "unbalanced"),
        ("n[4-1]", "backward"),
        ("n[a-c]", "where a number or range belongs"),
        ("n[1-999999999999]", "more than 200,000 hosts"),
        ("a[1-999]b[1-999]", "more than 200,000 hosts"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(BadValueError, match=cause):
        expand_hostlist(text)


@given(st.text("n[]-,019 ", max_size=12))
def test_any_text_expands_fully_or_is_refused(text):
    with suppress(BadValueError):
        assert not set("".join(expand_hostlist(text))) & set("[], ")
