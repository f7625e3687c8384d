"""Synthetic compute nodes. Their metrics follow whichever job runs, and their faults mostly stay within jobs' range."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from forewarn_alerting.models.node_anomaly.features import History

MINUTE, HOUR, DAY, CORES = 60, 3600, 86400, 16
FAULTS = "leak", "throttling", "stray process", "slow disk", "cooling", "lossy link"


class Site(NamedTuple):
    """Times are in seconds."""

    title: str
    step: int
    past: int
    later: int
    job: int
    fault: int
    programs: int
    has_cores: bool = False


SITES = (
    Site("4 programs, 6h at 10s", 10, 6 * HOUR, 6 * HOUR, 10 * MINUTE, 10 * MINUTE, 4),
    Site("6 programs, 2d at 1m", MINUTE, 2 * DAY, 2 * DAY, HOUR, HOUR, 6),
    Site("20 programs, 14d at 5m, by core", 5 * MINUTE, 14 * DAY, 14 * DAY, 2 * HOUR, 4 * HOUR, 20, True),
    Site("no two jobs alike, 30d at 15m", 15 * MINUTE, 30 * DAY, 30 * DAY, 4 * HOUR, 6 * HOUR, 10_000),
)


def _lagging(values, seconds, step):
    kept = np.exp(-step / seconds)
    return lfilter([1 - kept], [1, -kept], values - values[0], axis=0) + values[0]


def _demands(random, site, count):
    """Give jobs' shares of the CPUs, memory, vector units, disk and network, and then their programs' four habits."""
    programs = random.uniform([0.3, 0.05, 0, 0, 0], [1, 0.6, 1, 1, 1], (site.programs, 5)) ** [0.3, 1, 1, 3, 2]
    programs = np.hstack([programs, random.lognormal(0, 1, (site.programs, 4))])
    lengths = np.ceil(site.job / site.step * random.lognormal(-0.3, 0.8, count)).astype(int)
    jobs = programs[random.integers(site.programs, size=count)] * random.normal(1, 0.04, (count, 9))
    jobs[:, :5] = jobs[:, :5].clip(0, 1)
    jobs[random.random(count) < 0.25] = 0
    running = np.searchsorted(np.cumsum(lengths), np.arange(count + 1), side="right")
    # A job starts between two samples, so gauges show it before rates do.
    share, demands = random.random((count, 1)), jobs[running]
    return (share * demands[:-1] + (1 - share) * demands[1:]).T, demands[1:].T


def _metrics(random, site, faults):
    """`faults` has a row for each kind, which climbs from 0 to 1 while such a fault lasts."""
    count, leak = faults.shape[1], faults[0]
    _, throttled, stray, slow_disk, hot, lossy = faults > 0
    (cpu, _, vector, disk, network, switches, paging, *_), (cpu_now, memory, *_, threads, reserved) = _demands(
        random, site, count
    )

    def noise(size, *shape):
        return size * random.standard_t(5, (count, *shape))

    def bursts(size):
        return random.lognormal(0, size, count)

    def lagging(values, seconds):
        return _lagging(values, seconds, site.step)

    cron = (random.random(count) < site.step / (2 * HOUR)) * bursts(1)
    pace = np.where(throttled, 0.6, 1)
    written = pace * disk * bursts(0.5) * np.where(slow_disk, 0.5, 1) + 0.002 * bursts(1) + 0.1 * cron
    sent = pace * network * bursts(0.3) * np.where(lossy, 0.5, 1) + 0.001 * bursts(1)
    disk_busy = (0.3 * written * bursts(0.2) + 0.4 * slow_disk).clip(0, 1)
    wait, system = 0.1 * disk_busy * bursts(0.2), 0.003 + 0.03 * written + 0.04 * sent + np.abs(noise(0.001))
    user = (cpu * (1 + noise(0.01)) + 0.25 * stray + 0.01 * cron).clip(0.001, 1 - system - wait)
    clock = np.where(throttled, 2, 2 + 1.4 * np.sqrt(user) - 0.3 * vector * user)
    power = 90 + user * (1 + 0.4 * vector) * 20 * clock**2
    inlet = 21 + np.sin(np.arange(count) * site.step * 2 * np.pi / DAY) + noise(0.1)
    heat = inlet + lagging(power * np.where(hot, 0.2, 0.15), 90)
    anonymous = 0.02 + lagging(memory, 30) + 0.3 * leak + noise(0.001)
    cache = np.minimum(0.05 + lagging(written, 2 * HOUR), 0.97 - anonymous)
    columns = [
        *(user, system, wait, 1 - user - system - wait, 0.01 * sent * bursts(0.1)),
        lagging(CORES * (cpu_now + 0.25 * stray) + 8 * disk_busy, MINUTE) + np.abs(noise(0.1)),
        np.round(CORES * (cpu_now + 0.25 * stray) + random.poisson(0.5, count)),
        np.round(400 + 30 * threads + 4 * stray + 5 * cron + noise(1)),
        (300 + 2000 * switches + 9000 * sent + 3000 * written + 4000 * stray * cpu) * bursts(0.1),
        (200 + 4000 * user + 20_000 * sent) * bursts(0.05),
        (100 + 1e5 * np.diff(anonymous, prepend=anonymous[0]).clip(0) + 1000 * (cron + paging)) * bursts(0.5),
        *(anonymous, cache, 1 - anonymous - cache, 0.98 - anonymous, anonymous + 0.1 * reserved + noise(0.002)),
        0.01 + 0.02 * cache + np.cumsum(noise(1e-5)),
        *(written, written * bursts(0.2), written * bursts(0.8), disk_busy, random.poisson(10 * wait)),
        *(sent, sent * bursts(0.05), sent * bursts(0.2), random.poisson(0.02 + sent * np.where(lossy, 40, 2))),
        *(power + noise(3), 0.7 * power + noise(2), clock + noise(0.02), user * clock * (1 + vector) * bursts(0.03)),
        *(np.round(inlet), np.round(heat + noise(0.5)), np.round(heat + noise(0.5))),
        np.round(lagging(heat, MINUTE).clip(50) + noise(0.3)) * 100,
        *(np.full(count, 128), np.zeros(count), np.round(12 + noise(0.02), 1), random.poisson(0.002, count)),
    ]
    if site.has_cores:
        busy = (CORES * user[:, None] - np.arange(CORES)).clip(0, 1) + np.abs(noise(0.01, CORES))
        columns += [busy, clock[:, None] + noise(0.03, CORES), np.round(heat[:, None] + 4 * busy + noise(0.7, CORES))]
    return np.column_stack(columns).astype(np.float32)


def compute_nodes(site, nodes, has_past_faults, first_seed=0):
    """Give each node's past, what follows, and which samples of that are in a fault. It has one of each kind."""
    past, later, labels = {}, {}, {}
    cut, count, length = site.past // site.step, (site.past + site.later) // site.step, site.fault // site.step
    for number in range(nodes):
        random, node = np.random.default_rng(first_seed + number), ("", f"n{number}")
        faults = np.zeros((len(FAULTS), count))
        starts = list(enumerate(np.linspace(cut, count, len(FAULTS) + 2)[1:-1].astype(int)))
        if has_past_faults:
            starts += [((number + index) % len(FAULTS), (1 + index) * cut // 3) for index in range(2)]
        for kind, start in starts:
            faults[kind, start : start + length] = np.arange(1, length + 1) / length
        history = History(site.step * np.arange(count, dtype=float), _metrics(random, site, faults))
        past[node], later[node], labels[node] = history.part(0, cut), history.part(cut), faults.any(axis=0)[cut:]
    return past, later, labels
