"""The sentences of an explanation: why a job ended, and what each score measured."""

from collections import Counter
from collections.abc import Sequence

from forewarn_alerting.incidents.attribution import Attribution
from forewarn_alerting.incidents.black_holes import ending_of
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.durations import format_rounded
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import Job, count_tasks, cpus_asked_for
from forewarn_common.text import counted, listed, percent, shorten, size
from forewarn_insights.efficiency import facts
from forewarn_insights.efficiency.facts import elapsed, label_of, ran_out_of_memory, was_clusters_fault
from forewarn_insights.efficiency.scores import SMALL_MEMORY, Score, Scores, does_little_io, network_writes, own_io_wait

_LAUNCH_FAILED = 53  # Not a signal, but the low bits of one of Slurm's error numbers.
_READ_OUTPUT = "The end of its output file should say why."
_ENDED = {
    "COMPLETED": "It completed{after}, and its script reported no error.",
    "CANCELLED": "It was cancelled{after}, by {canceller}.",
    "NODE_FAIL": "{node} failed under it{after}.",
    "BOOT_FAIL": "{node} failed to boot for it.",
    "PREEMPTED": "It was stopped{after} to make room for a job of higher priority. With --requeue it can run again.",
    "DEADLINE": "Slurm removed it{after}, since it could not finish by its --deadline.",
    "REQUEUED": "It was put back in the queue{after}, to start again from the beginning.",
    "RESIZING": "It changed its size{after}, and went on under a new record.",
    "REVOKED": "Another cluster of the federation took it.",
}
_CANCELLERS = {
    "owner": "its owner",
    "root": "an administrator or Slurm itself",
    "other": "somebody other than its owner, such as an administrator",
    None: "its owner, an administrator or Slurm itself",
}
_VERDICTS = {
    "cluster": "This was a fault of the cluster, and not of the job.",
    "job": "The cause lay in the job.",
    "unknown": "Whose fault this was is unknown.",
}
_CAUSES = {"cluster": "the cluster", "job": "in the job", "unknown": "unknown"}
_SIGNALS = {
    1: "SIGHUP, as when a terminal closes",
    2: "SIGINT, as from Ctrl-C",
    4: "SIGILL: the program may be built for a newer kind of CPU than the node has",
    6: "SIGABRT: the program gave up, as on a failed assertion or an uncaught exception",
    7: "SIGBUS: a bad memory access, often to a mapped file that changed or whose disk is full",
    8: "SIGFPE: an arithmetic error, such as dividing by zero",
    9: "SIGKILL: something killed it, most often the kernel when memory ran out",
    11: "SIGSEGV, a segmentation fault: the program touched memory that is not its own, which is usually a bug",
    13: "SIGPIPE: it wrote to a pipe whose reader had gone",
    15: "SIGTERM: something asked it to stop",
    24: "SIGXCPU: it passed its limit on CPU time",
    25: "SIGXFSZ: it passed its limit on the size of a file",
}
_EXIT_CODES = {
    124: "That is what `timeout` gives when it stops a command.",
    126: "A command could not be run: check that it is a program, with permission to execute.",
    127: "A command or library was not found: check the spelling, PATH and the modules that the script loads.",
}
_OUTCOMES = {
    "TIMEOUT": "ran out of time",
    "OUT_OF_MEMORY": "ran out of memory",
    "NODE_FAIL": "lost a node",
    "CANCELLED": "got cancelled",
    "PREEMPTED": "got preempted",
    "REQUEUED": "got requeued",
    "PENDING": "still waiting",
    "RUNNING": "still running",
}

_MEMORY_BASES = {
    "at most": " That assumes that all tasks peaked at the same time.",
    "at least": " That is the peak of one task, and the others were not recorded.",
    "series": " That is from samples of its fullest node.",
}


def why_it_ended(job: Job) -> str:
    seconds = elapsed(job)
    after = f" after {format_rounded(seconds)}" if seconds else " at once" if job.start else " before it started"
    if job.end is None and job.state not in ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", *_ENDED):
        return _not_over(job)
    if job.start and seconds is None:
        after = ""
    if was_clusters_fault(job) and job.state not in ("TIMEOUT", *_ENDED):
        # What an exit code usually means would send its owner looking for a mistake that is not there.
        where, how = job.nodes and f" on {shorten(job.nodes, 60)}", ending_of(job)
        return f"It {outcome(job)}{after}{where}{how and f', with {how}'}."
    memory = f" It had {size(job.memory_bytes)}." if job.memory_bytes else ""
    if job.state == "OUT_OF_MEMORY":
        return f"It ran out of memory{after}, and a process was killed.{memory}"
    if ran_out_of_memory(job):
        return f"One of its steps ran out of memory and was killed.{memory} The job ended as {job.state}{after}."
    if job.state == "TIMEOUT":
        limit = f" of {format_rounded(job.time_limit)}" if job.time_limit else ""
        chain = " It is one of a chain of such jobs, and so counts as a checkpoint."
        return f"It reached its time limit{limit}, and Slurm stopped it.{chain if job.is_checkpoint else ''}"
    if job.signal == _LAUNCH_FAILED:
        return (
            "Slurm could not start its script (0:53). Most often the output file cannot be written: "
            "check that its folder exists on the node, is yours to write to, and has room."
        )
    if job.state == "FAILED":
        return f"It failed{after}{_cause(job)}"
    if job.state == "COMPLETED" and job.failed_steps:
        return f"Its script ended{after} with no error, but {counted(job.failed_steps, 'step')} did not complete."
    if job.state not in _ENDED:
        return f"It ended as {job.state}{after}."
    return _ENDED[job.state].format(after=after, node=_failed_node(job), canceller=_CANCELLERS[job.canceller])


def whose_fault(attribution: Attribution, tasks: Sequence[Job]) -> list[str]:
    """Return a paragraph with the verdict and its evidence, or none if nothing failed."""
    counts = Counter(attribution.by_job[job.key] for job in tasks if job.key in attribution.by_job)
    verdict = [_VERDICTS[attribution.to]] if attribution.to else []
    if len(counts) > 1:
        parts = listed([f"{_CAUSES[whose]} for {count:,}" for whose, count in counts.most_common()])
        verdict = [f"Of its {counts.total():,} failed tasks, the cause was {parts}."]
    paragraph = " ".join([*verdict, *attribution.sentences])
    return [paragraph] if paragraph else []


def _failed_node(job: Job) -> str:
    nodes = hosts_in(job.failed_node or job.nodes)
    return f"The node {shorten(nodes[0], 60)}" if len(nodes) == 1 else "A node"


def how_tasks_ended(tasks: Sequence[Job]) -> list[str]:
    """Count an array's outcomes, and explain one task of each kind that did not complete."""
    counts: Counter[str] = Counter()
    examples: dict[tuple[str, bool], Job] = {}
    for job in tasks:
        counts[outcome(job)] += count_tasks(job)
        examples.setdefault((outcome(job), was_clusters_fault(job)), job)
    parts = listed([f"{count:,} {name}" for name, count in counts.most_common()])
    return [f"It is an array of {counted(counts.total(), 'task')}: {parts}."] + [
        f"Task {shorten(job.array_tasks, 30)}: {why_it_ended(job)}"
        for (name, _), job in examples.items()
        if name != "completed" and job.end
    ]


def its_components(others: Sequence[Job]) -> str:
    named = [f"{label_of(job)} ({outcome(job)})" for job in others]
    return f"It is one component of a heterogeneous job, with {listed(named)}."


def outcome(job: Job) -> str:
    if job.is_checkpoint:
        return "ran to a checkpoint"
    state = "OUT_OF_MEMORY" if ran_out_of_memory(job) else job.state
    return _OUTCOMES.get(state, state.lower().replace("_", " "))


def _not_over(job: Job) -> str:
    if job.start is not None:
        return f"It is still {job.state.lower().replace('_', ' ')}, so this is only what has been seen so far."
    return "It is waiting in the queue."


def _cause(job: Job) -> str:
    code = job.exit_code
    if job.signal:
        return f", on {_signal(job.signal)}."
    if not code:
        return f", and no exit code was recorded. {_READ_OUTPUT}"
    if code in _EXIT_CODES:
        return f", with exit code {code}. {_EXIT_CODES[code]}"
    if 128 < code <= 128 + 64:
        return f", with exit code {code}. A command of its script ended on {_signal(code - 128)}."
    if code in (4, 6, 7, 8, 9, 11, 15):  # Programs seldom choose these themselves.
        return (
            f", with exit code {code}, which is also how sacct can show {code + 128}. "
            f"That would be {_signal(code)}. {_READ_OUTPUT}"
        )
    return f", with exit code {code}, which its script or program chose. {_READ_OUTPUT}"


def _signal(number: int) -> str:
    return f"signal {number}, {_SIGNALS[number]}" if number in _SIGNALS else f"signal {number}"


def remarks(record: JobRecord, scores: Scores) -> list[str]:
    """Return a sentence for each score, in their order."""
    job = record.job
    if job.start is None:
        return ["It has not run."] * len(scores)
    if was_clusters_fault(job):
        return ["A run that the cluster spoilt is not scored."] * len(scores)

    def remark(text: str, score: Score) -> str:
        return text + _why_no_score(job, score) if score.value is None and score.efficiency is not None else text

    for_cpu = f" Its processes waited for a CPU {percent(s)} of the time." if (s := facts.stall(record, "cpu")) else ""
    for_memory = f" It waited for memory {percent(s)} of the time." if (s := facts.stall(record, "memory")) else ""
    return [
        remark(_cpu(job, scores.cpu), scores.cpu) + for_cpu,
        remark(_memory(job, scores.memory), scores.memory) + for_memory,
        remark(_time(job, scores.time), scores.time),
        _io(record),
        _gpu_peak(job, scores.gpu) if scores.gpu.basis == "at most" else remark(_gpu(job, scores.gpu), scores.gpu),
    ]


def _why_no_score(job: Job, score: Score) -> str:
    if score.is_beyond_allocation and not facts.is_too_brief(job):
        return " That is more than it was given: either it went beyond its allocation, or the record is wrong."
    if job.end is None:
        return " It may yet need more."
    if facts.is_too_brief(job):
        return " It ran too briefly to judge."
    finished = job.state == "COMPLETED" and not facts.ran_out_of_memory(job)
    return "" if finished else " It did not finish, so it may need more."


def _cpu(job: Job, score: Score) -> str:
    if score.efficiency is None:
        lacks_run_time = job.cpu_seconds and job.end and facts.elapsed(job) is None
        return "Its run time is not known." if lacks_run_time else "Its CPU time is not known."
    cpus = counted(job.cpus, "CPU") if job.cpus else "CPUs"
    source = ", going by samples" if score.basis == "series" else ""
    asked = cpus_asked_for(job)
    unasked = f" It had asked for only {asked:,}." if asked < (job.cpus or 0) else ""
    return f"It kept its {cpus} {percent(score.efficiency)} busy{source}.{unasked}"


def _memory(job: Job, score: Score) -> str:
    held = size(job.memory_bytes) if job.memory_bytes else "memory"
    if facts.ran_out_of_memory(job):
        seen = "" if score.efficiency is None else f" It was seen to use {percent(score.efficiency)} of that."
        return f"It needed more than its {held}.{seen}"
    if score.efficiency is None:
        return "Its memory request is not known." if job.max_rss_bytes else "Its peak memory is not known."
    bound = f"{score.basis} " if score.basis in ("at most", "at least") else ""
    used = f"It used {bound}{percent(score.efficiency)} of its {held}.{_MEMORY_BASES.get(score.basis, '')}"
    return used + _with_script(job) + _if_small(score)


def _with_script(job: Job) -> str:
    """Like seff, the score leaves out the script, which is mostly just a shell that waits."""
    total = job.total_rss_bytes or 0
    if total - (facts.peak_of_all_tasks(job) or total) < SMALL_MEMORY:
        return ""
    return f" Its script and its steps together used up to {size(total)}."


def _time(job: Job, score: Score) -> str:
    if job.state == "TIMEOUT":
        return "It used all of its time." if job.is_checkpoint else "It needed more time than it asked for."
    if not job.time_limit:
        return "No time limit was recorded."
    limit = format_rounded(job.time_limit)
    if score.efficiency is None and job.end:
        why = "ran while the clocks went back" if job.clocks_back_at else f"outlasted its limit of {limit}"
        return f"Its run time is not known: it {why}, and the record lacks sacct's Elapsed."
    if score.efficiency is None:
        return f"It has not ended. Its limit is {limit}."
    return f"It used {percent(score.efficiency)} of its limit of {limit}.{_if_small(score)}"


def _if_small(score: Score) -> str:
    return (
        " The request is small enough to cost little." if score.value == 100 and (score.efficiency or 0) < 0.5 else ""
    )


def _io(record: JobRecord) -> str:
    wait, writes = own_io_wait(record), network_writes(record)
    job, said = record.job, []
    if job.read_bytes is not None and job.written_bytes is not None:
        said.append(f"It read at least {size(job.read_bytes)} and wrote {size(job.written_bytes)}, pipes included.")
    if wait is not None and "io_stall" in record.usage:
        said.append(f"It waited for I/O {percent(wait)} of the time.")
    elif does_little_io(record):
        said.append("It did too little I/O to be held up by it.")
    elif wait is not None:
        said.append(f"Its nodes waited for I/O {percent(wait)} of the time.")
    if writes is not None:
        share = record.usage.get("network_share")
        of_all = f", which was {percent(share)} of its writes to storage" if writes and share else ""
        said.append(f"It wrote {size(writes) + '/s a node' if writes else 'nothing'} to network file systems{of_all}.")
    elif said and not does_little_io(record):
        said.append("Where its writes went is not known.")
    return " ".join(said) or "No I/O series were recorded."


def _gpu_peak(job: Job, score: Score) -> str:
    gpus, peak = counted(job.gpus, "GPU"), percent(score.efficiency or 0)
    return f"It kept its {gpus} at most {peak} busy. Slurm records only peaks, so the mean is not known."


def _gpu(job: Job, score: Score) -> str:
    if score.efficiency is not None:
        return f"It kept its {counted(job.gpus, 'GPU') if job.gpus else 'GPUs'} {percent(score.efficiency)} busy."
    if not job.gpus:
        return "No GPU was recorded for it."
    return "No GPU series were recorded." if job.end else "GPU use is known once it ends."
