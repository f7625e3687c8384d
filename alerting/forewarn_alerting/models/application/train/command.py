"""`forewarn train application`."""

from importlib.util import find_spec

from threadpoolctl import threadpool_limits

from forewarn_alerting.models.application.train.comparison import UnteachableError, compare_and_train
from forewarn_alerting.models.application.train.examples import Examples, from_file, from_store
from forewarn_alerting.models.application.train.explaining import summarise
from forewarn_alerting.store.store import read_store
from forewarn_alerting.training.export import telling_export_errors
from forewarn_alerting.training.order import Order, Trained
from forewarn_common.config.applications import Patterns
from forewarn_common.files import write_output
from forewarn_common.problems import InputError, Problem

_INSTALL = "install forewarn's extra `explain`"


async def train(order: Order) -> Trained:
    has_shap, source = find_spec("shap") is not None, str(order.series or order.store)
    if order.plot and not has_shap:
        raise InputError(Problem("--plot", None, "the SHAP summary needs shap", _INSTALL))
    examples = from_file(order.series) if order.series else _stored(order)
    with threadpool_limits(1), telling_export_errors(source):
        try:
            outcome = compare_and_train(examples)
        except UnteachableError as error:
            where = "in the column `label`" if order.series else "by the patterns of `alerter.applications`"
            fix = f"label several jobs of each of two or more applications, {where}"
            raise InputError(Problem(source, None, f"cannot teach a model: {error}", fix)) from None
        if not has_shap:
            return Trained(outcome.raw, [*outcome.report, "", f"For a SHAP summary, {_INSTALL}."])
        summary = summarise(outcome, examples.labelled())
    if order.plot:
        write_output(order.plot, summary.picture(order.plot.suffix[1:].lower()))
    return Trained(outcome.raw, [*outcome.report, *summary.lines()])


def _stored(order: Order) -> Examples:
    if not (applications := order.config.alerter.applications):
        fix = "name a config that sets `alerter.applications` with --config, or a labelled file with --series"
        raise InputError(Problem(str(order.store), None, "no patterns say which job is which application", fix))
    with read_store(order.store) as snapshot:
        examples = from_store(snapshot, Patterns(applications))
    if not len(examples.ids):
        fix = "let the alerter sample jobs while they run; imported jobs have no series"
        raise InputError(Problem(str(order.store), None, "has no finished job with enough samples", fix))
    return examples
