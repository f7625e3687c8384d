"""`forewarn train`: train a model and write it as an ONNX file."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from forewarn import options
from forewarn_alerting.training.order import Order, Trained
from forewarn_common.config.settings import Config, JobRiskConfig, load_config
from forewarn_common.files import check_writable, write_output
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable

# By kind: its package under `training`, and the options that go with it.
_TRAINERS = {
    "job-failure": ("", {"db", "deep"}),
    "runtime": ("", {"db"}),
    "job-series": ("job_series", {"db", "series"}),
    "node-anomaly": ("node_anomaly", {"db", "series", "since"}),
    "application": ("application", {"db", "series", "plot"}),
    "mining": ("mining", {"series"}),
}


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("kind", choices=tuple(_TRAINERS))
    past = parser.add_mutually_exclusive_group()
    options.add_db(past)
    options.add_series(past)
    options.add_source_range(past)
    options.add_plot(parser, "the SHAP summary")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL.onnx", help="the file to write")
    options.add_deep(parser)


async def run(arguments: Namespace) -> int:
    config, (package, allowed) = load_config(arguments.config), _TRAINERS[arguments.kind]
    for option in ("db", "series", "since", "plot", "deep"):
        if getattr(arguments, option) and option not in allowed:
            fix = f"it takes {', '.join(f'--{name}' for name in sorted(allowed))}"
            raise InputError(Problem(f"--{option}", None, f"does not go with {arguments.kind}", fix))
    order = Order(config, arguments.db, arguments.series, arguments.since, arguments.plot)
    for path in filter(None, (arguments.out, order.plot)):
        check_writable(path, order.series or order.store)
    trained: Trained
    if package:
        trained = await import_module(f"forewarn_alerting.models.{package}.train.command").train(order)
    else:
        from forewarn_alerting.models.job_risk.train.commands import train_on_store

        trained = train_on_store(arguments.kind, order.store, job_risk_settings(arguments, config))
    write_output(arguments.out, trained.raw)
    for line in (*trained.report, f"Wrote {arguments.out}"):
        print(printable(line))
    return 0


def job_risk_settings(arguments: Namespace, config: Config) -> JobRiskConfig:
    settings = config.alerter.job_risk
    return settings.model_copy(update={"deep": settings.deep or arguments.deep})
