import pytest

from forewarn_common.slurm_values import count_array_tasks, parse_gpus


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
    assert parse_gpus(gres) == gpus


@pytest.mark.parametrize(("tasks", "count"), [("N/A", 1), ("7", 1), ("1-100:3%2", 34), ("1,8,15-16", 4)])
def test_array_tasks(tasks, count):
    assert count_array_tasks(tasks) == count


@pytest.mark.parametrize("tasks", ["1,8,15,2...", "1,8,15,", "1-5:0"])
def test_a_task_list_that_was_cut_short_is_not_counted(tasks):
    with pytest.raises(ValueError, match="not a list of array tasks"):
        count_array_tasks(tasks)
