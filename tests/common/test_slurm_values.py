from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn_common.slurm import values
from forewarn_common.slurm.values import count_array_tasks, parse_gres


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [
        ("gpu:8", {"": 8}),
        ("gpu:8(S:0-1)", {"": 8}),
        ("gpu:a100:4(S:0)", {"a100": 4}),
        ("(null)", {}),
        ("gpu:(null):2(IDX:0-1)", {"": 2}),
        ("gpu:a100:2(IDX:0,3),gpu:l4:0(IDX:N/A)", {"a100": 2, "l4": 0}),
        ("gpu:h200_3g.71gb:2(S:0),gpu:h200_1g.18gb:7(S:1)", {"h200_3g.71gb": 2, "h200_1g.18gb": 7}),
        ("gpu:a40:0(IDX:N/A),shard:a40:3(3/8,0/8)", {"a40": 0}),
        ("gpu:v100:2,gpu_ram:no_consume:16G", {"v100": 2}),
        ("gpu:2080:4(S:0),gpu:2080:4(S:1)", {"2080": 8}),
    ],
)
def test_gpus(gres, gpus):
    assert parse_gres(gres) == gpus


@pytest.mark.parametrize(("tasks", "count"), [("N/A", 1), ("7", 1), ("1-100:3%2", 34), ("1,8,15-16", 4)])
def test_array_tasks(tasks, count):
    assert count_array_tasks(tasks) == count


@pytest.mark.parametrize("tasks", ["1,8,15,2...", "1,8,15,", "1-5:0"])
def test_a_task_list_that_was_cut_short_is_not_counted(tasks):
    with pytest.raises(ValueError, match="not a list of array tasks"):
        count_array_tasks(tasks)


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (values.parse_duration, "53:20", 3200),
        (values.parse_duration, "1:02:03", 3723),
        (values.parse_duration, "2-00:00:00", 172800),
        (values.parse_duration, "22:53.824", 1373.824),
        (values.parse_minutes, "90", 5400),
        *[
            (p, t, None)
            for p in (values.parse_duration, values.parse_minutes)
            for t in ("UNLIMITED", "Partition_Limit")
        ],
        (values.parse_duration, "22:53,824", 1373.824),
        *[(values.parse_time, text, None) for text in ("N/A", "Unknown", "None", "NONE", "0")],
        (values.parse_bytes, "1.50G", 1610612736),
        (values.parse_bytes, "1.50T", 1649267441664),
        (values.parse_bytes, "3104K", 3178496),
        (values.parse_bytes, "0", 0),
        (values.parse_bytes, "", None),
        (values.parse_tres, "cpu=8,gres/gpu=2,gres/gpu:a100=2,gres/gpumem=0", (8, None, None, 2)),
        (values.parse_tres, "cpu=2,mem=3000M,node=1K,gres/gpu:a100=1,gres/gpu:l4=2", (2, 3000 << 20, 1024, 3)),
        (values.parse_partitions, "batch*,gpu", ["batch", "gpu"]),
        (values.parse_node_state, "IDLE+CLOUD+POWERED_DOWN", ("idle", ["cloud", "powered_down"])),
        (values.parse_node_state, "DOWN*+DRAIN", ("down", ["not_responding", "drain"])),
        (values.parse_node_state, "idle~", ("idle", ["powered_down"])),
        (values.parse_node_state, "mixed-", ("mixed", ["planned"])),
        (values.parse_node_state, "idle#%!", ("idle", ["powering_up", "powering_down", "power_down"])),
        (values.parse_node_state, "idle$@^", ("idle", ["maintenance", "reboot_requested", "reboot_issued"])),
    ],
)
def test_values(parse, text, expected):
    assert parse(text) == expected


@given(st.text("0159-:.,()=/%KGe gpu", max_size=12))
def test_any_text_is_read_or_refused(text):
    for parse in (values.parse_duration, values.parse_time, values.parse_bytes):
        with suppress(ValueError):
            assert (parse(text) or 0) >= 0
    assert all(count >= 0 for count in parse_gres(text).values())
