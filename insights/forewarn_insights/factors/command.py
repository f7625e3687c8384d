"""`forewarn factors`."""

import time
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from forewarn_alerting.store.store import read_store
from forewarn_common.config.settings import Config
from forewarn_common.files import write_output
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import counted, printable, shorten
from forewarn_insights.factors import wording
from forewarn_insights.factors.analysis import Analysis, analyse
from forewarn_insights.factors.associations import best_of_each_series
from forewarn_insights.factors.rates import SPANS


def write_factors(path: Path, config: Config, since: float, out: Path) -> None:
    with read_store(path) as store:
        analysis = analyse(store, since, config.alerter.job_risk.failure_states)
    if not analysis.paths:
        fix = "give a longer --since" if since else "load some with `forewarn import`, or let the alerter run"
        raise InputError(Problem(str(path), None, "has no job that recent" if since else "has no job", fix))
    write_output(out, render(analysis).encode())


def render(analysis: Analysis) -> str:
    environment = Environment(
        loader=PackageLoader("forewarn_insights", "factors"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "amount": wording.amount,
        "percent": wording.percent,
        "interval": wording.interval,
        "counted": counted,
        "printable": printable,
        "name": lambda text: printable(shorten(text, 60)),
        "number": "{:,}".format,
        "at": lambda share: f"{100 * share:.1f}%",
        "date": lambda seconds: time.strftime("%Y-%m-%d", time.localtime(seconds)),
    }
    return environment.get_template("page.html").render(
        vars(analysis),
        findings=list(wording.findings(analysis)),
        best_series=best_of_each_series(analysis.series),
        spans=SPANS,
        zone=time.strftime("%Z", time.localtime(analysis.span[1] if analysis.span else None)),
    )
