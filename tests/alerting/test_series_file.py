"""Series files as people save them. All data here is synthetic."""

import bz2
import gzip
import lzma
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from forewarn_alerting.models.node_anomaly.node_file import NodeFile
from forewarn_alerting.series.files import read_series, reader, table
from forewarn_alerting.series.labels import format_labels
from forewarn_common.problems import InputError

T = 1705150800  # 2024-01-13T13:00:00Z
CLEAN = f"metric,node,timestamp,value\nload,né,{T},0.5\nload,né,{T + 60},1234.25\nload,n2,{T},-3\n"
SERIES = {'load{node="n2"}': [(T, -3)], 'load{node="né"}': [(T, 0.5), (T + 60, 1234.25)]}
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(write):
    def read(content):
        tracks = read_series(write("s.csv", content))
        return {format_labels(labels): list(zip(*track, strict=True)) for labels, track in tracks.items()}

    return read


def rows(*pairs):
    return "metric;timestamp;value\n" + "".join(f"m;{time};{value}\n" for time, value in pairs)


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz of UTF-16": lzma.compress(CLEAN.encode("utf-16")),
    "UTF-32 with no BOM": CLEAN.encode("utf-32-le"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("1234.25", '"1.234,25"'),
    "thousands": SEMICOLONS.replace("1234", "1,234"),
    "spaces in numbers": SEMICOLONS.replace("1234", "1\xa0234"),
    "sep": "sep=^\n" + CLEAN.replace(",", "^"),
    "spaces": CLEAN.replace(",", " , "),
    "aligned": CLEAN.replace(",", "   "),
    "capitals": HEADER.upper() + "".join(ROWS),
    "titles": "Load by timestamp,,,\n\n# exported 2024\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "any order": HEADER + "".join(reversed(ROWS)),
    "joined to itself": CLEAN + "\ufeff" + CLEAN,
    "empty values": CLEAN + f"load,n2,{T + 1},\nload,n3,{T},NA\nload,n2,{T},\n",
    "milliseconds": re.sub(r"(\d{10})", r"\g<1>000", CLEAN),
    "Time": CLEAN.replace("timestamp", "Time"),
    "a title with the word time": f"Load by node over time\nTime,zone\n\n{CLEAN}",
    "Grafana's series joined by time": (
        '\ufeff"Time","load{node=""né""}","{__name__=""load"", node=""n2""}"\r\n'
        f"{T}000,0.5,-3\r\n{T + 60}000,1234.25,\r\n"
    ),
    "Grafana's for Excel": (
        '"Time"\t"load {node=""né""}"\t"load {node=""n2""}"\r\n'
        "2024-01-13 13:00:00\t0.500\t-3\r\n2024-01-13 13:01:00\t1234.25\tundefined\r\n"
    ).encode("utf-16"),
    "Grafana's series as rows": (
        'sep=;\r\n"Series";"Time";"Value"\r\n"load{node=""né""}";"2024-01-13T14:00:00+01:00";0.5\r\n'
        '"load{node=""né""}";"2024-01-13T14:01:00+01:00";1,234.25\r\n'
        '"load{node=""n2""}";"2024-01-13T14:00:00+01:00";-3\r\n"load{node=""n2""}";"2024-01-13T14:01:00+01:00";null'
    ),
    "Grafana's series to rows": (
        f'Time;Metric;Value\n{T};load{{node="né"}};0.5\n{T};load{{node="n2"}};-3\n{T + 60};load{{node="né"}};1234.25'
    ),
    "Grafana's table": '"__name__","node","Time","Value"\n' + "".join(ROWS),
    "Grafana's table of one query among several": "__name__,node,Time,Value #B\n" + "".join(ROWS),
    "remarks": f"timestamp,node,load,note,state\n{T},né,0.5,,idle\n{T + 60},né,1234.25,hot,busy\n{T},n2,-3,,idle\n",
    "wide": f"Timestamp,Node,Load\n{T},né,0.5\n{T + 60},né,1234.25\n{T},n2,-3\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_as_the_clean_one(read, name):
    assert read(SAVED[name]) == SERIES


def test_a_title_is_no_header_in_a_file_with_no_labels(read):
    assert read(f"Use over time\n\nTime,used\n{T},1\n") == {"used{}": [(T, 1)]}


def test_series_with_no_name_are_called_as_in_grafana(read):
    assert read('Time;{node="n1"}\n0;1') == read("Time,node,Value #A\n0,n1,1") == {'value{node="n1"}': [(0, 1)]}
    assert list(read("Time,Value #A,Value #B\n0,1,2")) == ["value_a{}", "value_b{}"]


def test_a_column_called_time_is_a_metric_beside_timestamp(read):
    assert read("timestamp,node,time\n0,n1,5") == {'time{node="n1"}': [(0, 5)]}


RACKS = {"a": "r1", "b": "7", "c": "r2", "d": "r3"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(
            "node,partition,m\n0,a,gpu,1\n9,a,gpu,2\n0,b,2cpu,3",
            {'m{node="a",partition="gpu"}': [(0, 1), (9, 2)], 'm{node="b",partition="2cpu"}': [(0, 3)]},
            id="the same throughout a series",
        ),
        pytest.param(
            "node,path,disk,state,m\n0,a,/x,sda,ok,1\n0,a,/y,sdb,ok,2\n9,a,/x,sda,full,3\n9,a,/y,sdb,ok,4",
            {
                'm{disk="sda",node="a",path="/x"}': [(0, 1), (9, 3)],
                'm{disk="sdb",node="a",path="/y"}': [(0, 2), (9, 4)],
            },
            id="series at the same times",
        ),
        pytest.param(
            "instance,m\n0,10.0.0.1:80,1\n1,10.0.0.2:80,2\n9,10.0.0.1:80,3\n10,10.0.0.2:80,4",
            {'m{instance="10.0.0.1:80"}': [(0, 1), (9, 3)], 'm{instance="10.0.0.2:80"}': [(1, 2), (10, 4)]},
            id="series that take turns",
        ),
        pytest.param(
            "node,rack,m\n0,a,r1,1\n0,b,7,2\n0,c,r2,3\n0,d,r3,4",
            {f'm{{node="{n}",rack="{r}"}}': [(0, m)] for m, (n, r) in enumerate(RACKS.items(), start=1)},
            id="a name that is a number",
        ),
    ],
)
def test_a_wide_files_text_is_a_label(read, text, expected):
    assert read(f"timestamp,{text}") == expected


def test_text_that_would_cut_a_series_into_pieces_is_left_out_and_named(read, caplog):
    assert read("timestamp,node,m,day\n0,a,1,Monday\n9,a,2,Tuesday") == {'m{node="a"}': [(0, 1), (9, 2)]}
    assert "`day` is left out" in caplog.text


def test_a_nodes_description_makes_no_metric_of_its_own_for_a_model(write):
    assert NodeFile(write("s.csv", "timestamp,node,rack,m\n0,a,r1,1\n0,b,r2,1")).metrics == ["m"]


def test_a_wide_file_has_four_labels_and_keeps_its_metrics_case(read):
    text = "Job ID,label,cluster,node,timestamp,MemFree_bytes,b,unused\n7,vasp,c,,0,1,,\n7,vasp,c,,0,,Inf,\n"
    labels = '{cluster="c",job_id="7",label="vasp"}'
    assert read(text) == {f"MemFree_bytes{labels}": [(0, 1)], f"b{labels}": [(0, np.inf)]}


@pytest.mark.parametrize(
    "time",
    [
        *(f"{T}.0", f"{T}000", "1.7051508e9", "20240113130000", "20240113T130000Z", "2024-01-13t13:00:00.000z"),
        *("2024-01-13 13:00", "2024-01-13T14:00:00+01:00", "2024-01-13 08:00:00 -0500 EST", "2024/1/13 13:00 UTC"),
        *(
            "13/01/2024 13:00",
            "1/13/24 1:00 PM",
            "13.01.2024, 13:00:00",
            "13-Jan-24 13:00",
            "2024-01-13 18:30 GMT+5:30",
        ),
        *("2024/01/13 13:00:00.000000000", "13 January 24 14:00 GMT+1", "2024-Jan-13 1:00:00 pm"),
        *("January 13th, 2024 at 1:00 p.m.", "Sat, 13 Jan 2024 13:00:00 GMT", "Sat Jan 13 13:00:00 UTC 2024"),
    ],
)
def test_spellings_of_a_time(read, time):
    assert read(rows((time, 1))) == {"m{}": [(T, 1)]}


def test_one_row_settles_the_others(read):
    for dates in (("12/01/2024 12:00 AM", "13/01/2024"), ("01/12/2024", "01/13/2024")):
        assert read(rows(*zip(dates, ("1,234", "0,5"), strict=True))) == {
            "m{}": [(T - 37 * 3600, 1.234), (T - 13 * 3600, 0.5)]
        }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "s.csv: is empty"),
        (HEADER, ":1: there are no rows"),
        (rows((1, "")), "every value is empty"),
        ("when,node,a\n1,n,1", ":1: no header has the column `timestamp` or `Time`"),
        ("Time,n1 /scratch\n1,1", "set the query's legend to Verbose"),
        ("Series;Time;Value\na;1;1\nn1 /scratch;1;1", ":3: `n1 /scratch` cannot be the name of a metric"),
        ('Time;a{b="1"};{b="1", __name__="a"}\n1;1;2', 'a{b="1"} is given under two names'),
        ("Time,a,b\n1,1,1.4 GiB\n2,1,980 MiB", ":2: b: `1.4 GiB` is not a number"),
        ("Time,a,b\n1,1,50%\n2,1,", "turn off Formatted data"),
        ("Time,a,b\n1,1,oops\n2,1,oops\n3,1,3", ":2: b: `oops` is not a number"),
        ("1,5\nTime,a\n2,1", ":1: a row of data stands above the header"),
        ("timestamp,node,metric\n1,n,1", "no `value`"),
        ("timestamp,node,a,a\n1,n,1,2", "two columns are called `a`"),
        ("timestamp,node,cpu %\n1,n,1", "cannot be the name of a metric"),
        ("timestamp,node,a\n1,,1", ":2: the row has no `node`"),
        ("timestamp,node,user\n1,n,ana", ":2: user: `ana` is not a number"),
        (",timestamp,node,a\n0,1,n,1", ":2: `0` is in column 1, which has no name"),
        (ROWS[0] + CLEAN, ":1: a row of data stands above the header"),
        (CLEAN.replace(".", ","), ":2: the row has 5 cells, and the header has 4"),
        (CLEAN + "Total,3", ":5: the row has 2 cells"),
        (CLEAN.replace("n2", '"n2'), ":4: not valid CSV"),
        (CLEAN + ",n2,1,1", ":5: `metric` is empty"),
        (CLEAN + f"\nload,né,{T}000,2", ':6: load{node="né"} is 2 here, but 0.5 on line 2'),
        (rows((1, "50%")), ":2: value: `50%` is not a number"),
        (rows((1, '"1\n2"')), "is not a number"),
        (rows((1, 1), (2, "1,234")), ":3: `1,234` could be 1.234 or 1234"),
        (rows((1, "0.5"), (2, "0,5")), ":3: `0,5` has a decimal comma, but `0.5` on line 2"),
        (
            rows(("01/01/2024", 1), ("01/02/2024", 1)),
            ":3: timestamp: `01/02/2024` could have the day or the month first",
        ),
        (rows(("13/01/2024", 1), ("01/14/2024", 1)), "has the month first, but `13/01/2024` on line 2"),
        (rows((1, 1), ("", 1)), ":3: timestamp: the cell is empty"),
        (rows(("2024-02-30", 1)), "is not a time"),
        (rows(("2024-01-13 13:00 CST", 1)), "give a zone as an offset"),
        (rows(("1.70515E+09", 1)), "has lost digits"),
        (rows(("45304.54", 1)), "a spreadsheet's count of days"),
        (rows((f"{T}000000", 1)), "neither epoch seconds nor milliseconds"),
        (CLEAN.encode("cp1252"), ":2: byte 0xE9 is not valid UTF-8"),
        (lzma.compress(CLEAN.encode())[:20] + bytes(99), "a damaged compressed file"),
        (CLEAN + "\0\0", ":5: has a NUL byte"),
        (b"PK\x03\x04\x14\0\0\0", "a workbook"),
        (b"PK\x03\x04\x14\0\0\0\x9c", "a workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "a compressed file that is cut short"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-8] + bytes(8), "a damaged compressed file"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_is_explained(read, content, message):
    with pytest.raises(InputError) as error:
        read(content)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(table, "MAX_LINES"), (table, "MAX_LINE_LENGTH"), (table, "MAX_CELLS"), (reader, "MAX_SERIES")],
)
def test_limits(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(InputError, match="more than the limit of 1 "):
        read(CLEAN)


def test_a_gzip_bomb_is_refused(read):
    with pytest.raises(InputError, match="unpacks to more than the limit of 256 MiB"):
        read(gzip.compress(b"\n" * (1 << 20)) * 10_000)


PIECES = ["1", "13", "2024", "Jan", "-", "/", ".", ",", ":", " ", "e", "+", "nan", '"', ";", "\n", "²"]
CELLS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@settings(max_examples=500, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(CELLS, CELLS), max_size=3))
def test_any_cells_give_increasing_times_or_a_message(write, pairs):
    with suppress(InputError):
        (track,) = read_series(write("s.csv", rows(*pairs))).values()
        assert np.isfinite(track.times).all()
        assert (np.diff(track.times) > 0).all()


def test_a_job_s_id_and_label_are_one_however_they_are_written(read):
    text = f"timestamp,job_id,label,x\n{T},12.0,lammps,1\n{T + 1},12,LAMMPS,2\n{T},13.0,LAMMPS,3\n{T},14,1.0,4\n"
    assert read(text) == {
        'x{job_id="12",label="LAMMPS"}': [(T, 1), (T + 1, 2)],
        'x{job_id="13",label="LAMMPS"}': [(T, 3)],
        'x{job_id="14",label="1"}': [(T, 4)],
    }


@pytest.mark.parametrize("step", ["12.1", "12.batch"])
def test_a_job_s_steps_stay_apart(read, step):
    found = read(f"timestamp,job_id,x\n{T},12,1\n{T},12.0,2\n{T},{step},3\n")
    assert list(found) == ['x{job_id="12"}', 'x{job_id="12.0"}', f'x{{job_id="{step}"}}']
