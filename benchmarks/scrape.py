"""A scrape of 200,000 series, beside a bare aiohttp server that has the same bytes in memory."""

import statistics
import sys
import time

from benchmarks.measuring import exporter, report, scratch_folder
from tests.support.processes import fetch, free_port, running, wait_for

NODES = 20_000
SERIES = 200_000
ROUNDS = 40

FLOOR = """
import pathlib, sys
from aiohttp import web
plain, gzipped = (pathlib.Path(name).read_bytes() for name in sys.argv[2:])
async def metrics(request):
    return web.Response(body=gzipped if "gzip" in request.headers["Accept-Encoding"] else plain)
app = web.Application()
app.router.add_get("/metrics", metrics)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None)
"""
RECORD = """NodeName=n{:05} Arch=x86_64
   CPUAlloc=8 CPUTot=64 CPULoad=7.9
   RealMemory=256000 AllocMem=32000 FreeMem=200000
   State=MIXED
   Partitions=batch

"""


def seconds(url, encoding):
    started = time.perf_counter()
    fetch(url, headers={"Accept-Encoding": encoding})
    return time.perf_counter() - started


def run():
    with scratch_folder() as folder:
        # Synthetic nodes: the lab's 5,000 give too few series.
        (folder / "nodes.txt").write_text("".join(map(RECORD.format, range(NODES))))
        for name, script in (("scontrol", f'[ "$2" != -d ] || cat {folder}/nodes.txt'), ("squeue", "")):
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
        off = dict.fromkeys(("slurm_scheduler", "slurm_accounting", "slurm_fair_share"), False)
        settings = {
            "nodes": [],
            "interval": "1h",
            "collectors": off,
            "environment": {"PATH": f"{folder}:/usr/bin:/bin"},
        }
        with exporter(folder, settings) as (_, url):
            ours, port = f"{url}/metrics", free_port()
            wait_for(lambda: fetch(ours).count(b"\n") > SERIES, "the series")
            for encoding in ("identity", "gzip"):
                (folder / encoding).write_bytes(fetch(ours, headers={"Accept-Encoding": encoding}))
            floor = f"http://127.0.0.1:{port}/metrics"
            with running(
                [sys.executable, "-c", FLOOR, port, folder / "identity", folder / "gzip"], folder / "floor.log"
            ):
                wait_for(lambda: fetch(floor), "the floor")
                met = report("Scrape: series", sum(not line.startswith(b"#") for line in fetch(ours).splitlines()))
                for encoding in ("identity", "gzip"):
                    pairs = [(seconds(ours, encoding), seconds(floor, encoding)) for _ in range(ROUNDS)]
                    forewarn, aiohttp = map(statistics.median, zip(*pairs, strict=True))
                    report(f"Scrape, {encoding}: forewarn", forewarn * 1000, "ms")
                    met &= report(f"Scrape, {encoding}: the same, over bare aiohttp", forewarn / aiohttp, "x", 2)
    return met
