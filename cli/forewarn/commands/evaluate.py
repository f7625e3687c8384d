"""`forewarn evaluate`: test a model on later jobs than it was trained on."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from forewarn import options
from forewarn_alerting.models.job_risk.kind import JOB_FAILURE
from forewarn_alerting.models.job_risk.model import DEFAULT_THRESHOLD
from forewarn_alerting.models.job_risk.train.evaluation import evaluate_store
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
    store, settings = store_path(arguments.db, config), config.alerter.job_risk
    if arguments.deep:
        settings = settings.model_copy(update={"deep": True})
    for path in filter(None, (arguments.predictions, arguments.plot)):
        for source in (store, Path(arguments.model or store)):
            check_writable(path, source)
    threshold = model_thresholds(load_groups(config)).get(JOB_FAILURE.name, DEFAULT_THRESHOLD)
    evaluation = evaluate_store(
        store, settings, arguments.at, arguments.test_from, arguments.model, threshold, config.alerter.planned_reasons
    )
    if arguments.predictions:
        write_output(arguments.predictions, evaluation.predictions_csv())
    if arguments.plot:
        write_output(arguments.plot, evaluation.picture(arguments.plot.suffix[1:].lower()))
    for line in evaluation.tables() if arguments.output == "table" else evaluation.json_lines():
        print(line)
