"""`forewarn score`: run a model over a series file, and print CSV."""

import csv
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from forewarn import options
from forewarn_alerting.inference import BaseCard, TrainedModel, read_model
from forewarn_alerting.models.registry import KINDS
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable, spreadsheet_cell


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx", help="a file from `forewarn train`")
    options.add_series(parser, required=True)


def run(arguments: Namespace) -> None:
    name = read_model(arguments.model, lambda raw: TrainedModel(raw, None, BaseCard)).card.kind
    score_file = KINDS[name].score_file if name in KINDS else None
    if score_file is None:
        cause, fix = f"a {printable(name)} model does not score series", "judge it with `forewarn evaluate`"
        raise InputError(Problem(str(arguments.model), None, cause, fix))
    rows = score_file(arguments.model, arguments.series)
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(spreadsheet_cell, row) for row in rows)
