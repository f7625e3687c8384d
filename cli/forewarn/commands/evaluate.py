"""`forewarn evaluate`: test a model on later jobs than it was trained on."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from forewarn import options
from forewarn_alerting.models.job_risk.kind import JOB_FAILURE
from forewarn_alerting.models.job_risk.outlook import USUAL_THRESHOLD
from forewarn_alerting.models.job_risk.train import evaluation_report as report
from forewarn_alerting.models.job_risk.train.command import evaluate_store, with_deep
from forewarn_alerting.rules.rule import model_thresholds
from forewarn_alerting.server.wiring import load_groups
from forewarn_alerting.store.store import store_path
from forewarn_common.config.settings import load_config
from forewarn_common.files import check_writable, write_output


def add_arguments(parser: ArgumentParser) -> None:
    options.add_db(parser)
    parser.add_argument("kind", choices=(JOB_FAILURE.name,))
    parser.add_argument("--at", choices=("submit", "start"), default="start", help="when each job is scored")
    parser.add_argument(
        "--test-from",
        type=options.timestamp,
        metavar="TIME",
        help="test on jobs submitted from then on; by default the last 30%%",
    )
    parser.add_argument("--predictions", type=Path, metavar="FILE", help="write each job's score as CSV")
    options.add_plot(parser, "the members' curves")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", metavar="MODEL.onnx", help="use this file, or `builtin`, and train nothing")
    options.add_deep(source)
    options.add_output(parser)


def run(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    store, settings = store_path(arguments.db, config), with_deep(config.alerter.job_risk, arguments.deep)
    for path in filter(None, (arguments.predictions, arguments.plot)):
        for source in (store, Path(arguments.model or store)):
            check_writable(path, source)
    threshold = model_thresholds(load_groups(config)).get(JOB_FAILURE.name, USUAL_THRESHOLD)
    evaluation = evaluate_store(store, settings, arguments.at, arguments.test_from, arguments.model, threshold)
    if arguments.predictions:
        write_output(arguments.predictions, report.predictions(evaluation))
    if arguments.plot:
        write_output(arguments.plot, report.picture(evaluation, arguments.plot.suffix[1:].lower()))
    for line in (report.tables if arguments.output == "table" else report.json_lines)(evaluation):
        print(line)
