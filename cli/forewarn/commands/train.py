"""`forewarn train`: train a model and write it as an ONNX file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from forewarn import options
from forewarn_alerting.models.registry import KINDS
from forewarn_alerting.training.request import TrainRequest
from forewarn_common.config.settings import load_config
from forewarn_common.files import check_writable, write_output
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", choices=tuple(KINDS))
    past = parser.add_mutually_exclusive_group()
    options.add_db(past)
    options.add_series(past)
    options.add_source_range(past)
    options.add_plot(parser, "each application's precision-recall curve, and the SHAP summary")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL.onnx", help="the file to write")
    options.add_deep(parser)


async def run(arguments: Namespace) -> None:
    from forewarn_alerting.models.train import train  # It loads scikit-learn, which `--help` need not wait for.

    config, kind = load_config(arguments.config), KINDS[arguments.kind]
    given = {option: getattr(arguments, option) for option in ("db", "series", "since", "plot", "deep")}
    for option, value in given.items():
        if value and option not in kind.train_options:
            fix = f"it takes {', '.join(f'--{name}' for name in sorted(kind.train_options))}"
            raise InputError(Problem(f"--{option}", None, f"does not go with {kind.name}", fix))
    request = TrainRequest(kind.name, config, **given)
    for path in filter(None, (arguments.out, request.plot)):
        check_writable(path, request.series or request.store)
    trained = await train(request)
    write_output(arguments.out, trained.raw)
    for line in (*trained.report, f"Wrote {arguments.out}"):
        print(printable(line))
