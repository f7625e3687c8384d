"""`train`, `evaluate` and `score`: choosing the code for a kind of model, which is loaded only when it is needed."""

import csv
import sys
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from forewarn_alerting.models.trained import BaseCard, TrainedModel, read_model
from forewarn_alerting.store.database import store_path
from forewarn_alerting.training.order import Order, Trained
from forewarn_common.config.settings import Config, JobRiskConfig, load_config
from forewarn_common.output_files import check_writable, write_output
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable, spreadsheet_cell

# By kind: its package under `training`, and the options that go with it.
_TRAINERS = {
    "job-failure": ("", {"db", "deep"}),
    "runtime": ("", {"db"}),
    "job-series": ("job_series", {"db", "series"}),
    "node-anomaly": ("node_anomaly", {"db", "series", "since"}),
    "application": ("application", {"db", "series", "plot"}),
    "mining": ("mining", {"series"}),
}
_SCORERS = {
    "job-series": "job_series",
    "node-anomaly": "node_anomaly",
    "application": "application",
    "mining": "mining",
}


async def train(arguments: Namespace) -> int:
    config, (package, options) = load_config(arguments.config), _TRAINERS[arguments.kind]
    for option in ("db", "series", "since", "plot", "deep"):
        if getattr(arguments, option) and option not in options:
            fix = f"it takes {', '.join(f'--{name}' for name in sorted(options))}"
            raise InputError(Problem(f"--{option}", None, f"does not go with {arguments.kind}", fix))
    order = Order(config, arguments.db, arguments.series, arguments.since, arguments.plot)
    for path in filter(None, (arguments.out, order.plot)):
        check_writable(path, order.series or order.store)
    trained: Trained
    if package:
        trained = await import_module(f"forewarn_alerting.models.{package}.train.command").train(order)
    else:
        from forewarn_alerting.models.job_risk.train.commands import train_on_store

        trained = train_on_store(arguments.kind, order.store, _job_risk(arguments, config))
    write_output(arguments.out, trained.raw)
    for line in (*trained.report, f"Wrote {arguments.out}"):
        print(printable(line))
    return 0


async def evaluate(arguments: Namespace) -> int:
    from forewarn_alerting.models.job_risk.train import evaluation_report as report
    from forewarn_alerting.models.job_risk.train.commands import evaluate_store
    from forewarn_alerting.rules.job_model import risk_threshold
    from forewarn_alerting.server.wiring import load_groups

    config = load_config(arguments.config)
    store, settings = store_path(arguments.db, config), _job_risk(arguments, config)
    for path in filter(None, (arguments.predictions, arguments.plot)):
        for source in (store, Path(arguments.model or store)):
            check_writable(path, source)
    threshold = risk_threshold(load_groups(config))
    evaluation = evaluate_store(store, settings, arguments.at, arguments.test_from, arguments.model, threshold)
    if arguments.predictions:
        write_output(arguments.predictions, report.predictions(evaluation))
    if arguments.plot:
        write_output(arguments.plot, report.picture(evaluation, arguments.plot.suffix[1:].lower()))
    for line in (report.tables if arguments.output == "table" else report.json_lines)(evaluation):
        print(line)
    return 0


async def score(arguments: Namespace) -> int:
    kind = read_model(arguments.model, lambda raw: TrainedModel(raw, None, BaseCard)).card.kind
    if kind not in _SCORERS:
        cause, fix = f"a {printable(kind)} model does not score series", "judge it with `forewarn evaluate`"
        raise InputError(Problem(str(arguments.model), None, cause, fix))
    rows = import_module(f"forewarn_alerting.models.{_SCORERS[kind]}.scoring").score_file(
        arguments.model, arguments.series
    )
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(spreadsheet_cell, row) for row in rows)
    return 0


def _job_risk(arguments: Namespace, config: Config) -> JobRiskConfig:
    settings = config.alerter.job_risk
    return settings.model_copy(update={"deep": settings.deep or arguments.deep})
