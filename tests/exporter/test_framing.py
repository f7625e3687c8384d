import pytest

from forewarn_common.transport import Command, CommandResult, Request, TransportError
from forewarn_exporter.transports.framing import Exchange


def exchange_and_output():
    exchange = Exchange(Request(files=("/a",), commands=(Command(("c",)),)), timeout=1)
    mark = exchange.script().split()[1].rstrip(b";")
    output = b"Welcome\n./a\0from a login script\n\n@ begin\n"
    output += b"out\n\n@ 0\nerr\n@ errors\n./a\x001\n./a\x002\n\n@ ok\n\n@ end\n"
    return exchange, output.replace(b"@", mark)


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_a_reply_reads_the_same_however_it_is_split(size):
    exchange, output = exchange_and_output()
    complete = [exchange.receive(output[start : start + size]) for start in range(0, len(output), size)]
    assert complete == [False] * (len(complete) - 1) + [True]
    assert exchange.reply(0, 0).files == {"/a": "1\n2\n"}
    assert exchange.reply(0, 0).commands == {Command(("c",)): CommandResult(0, "out\n", "err")}


def test_a_reply_that_stops_early_says_so():
    exchange, output = exchange_and_output()
    exchange.receive(output[:-5])
    with pytest.raises(EOFError, match="cut short"):
        exchange.receive(b"")


def test_a_login_that_is_turned_away_is_quoted():
    exchange, _ = exchange_and_output()
    exchange.receive(b"Access denied by pam_slurm_adopt: you have no active jobs on this node\n")
    with pytest.raises(EOFError, match="saying: Access denied by pam_slurm_adopt"):
        exchange.receive(b"")


def test_files_that_ran_out_of_time_are_not_taken_for_missing():
    exchange, output = exchange_and_output()
    exchange.receive(output.replace(b" ok\n", b" late\n"))
    with pytest.raises(TransportError, match="took more than 1s"):
        exchange.reply(0, 0)
