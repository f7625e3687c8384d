"""`forewarn train application`, and the alerter's own retraining."""

from collections import Counter
from importlib.util import find_spec

from threadpoolctl import threadpool_limits

from forewarn_alerting.models.application.model import KIND
from forewarn_alerting.models.application.train.comparison import UnteachableError, compare_and_train
from forewarn_alerting.models.application.train.examples import Examples, from_file, from_store
from forewarn_alerting.models.application.train.explaining import summarise
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_common.config.applications import Patterns
from forewarn_common.config.settings import AlerterConfig
from forewarn_common.files import write_output
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable

FEWEST_PER_CLASS = 10
"""From fewer jobs, nearly every new input would look unlike its name."""
_INSTALL = "install forewarn's extra `explain`"


async def train(request: TrainRequest) -> Trained:
    has_shap, source = find_spec("shap") is not None, str(request.series or request.store)
    if request.plot and not has_shap:
        raise InputError(Problem("--plot", None, "the SHAP summary needs shap", _INSTALL))
    examples = from_file(request.series) if request.series else _stored(request)
    with threadpool_limits(1):
        try:
            outcome = compare_and_train(examples)
        except UnteachableError as error:
            where = "in the column `label`" if request.series else "by the patterns of `alerter.applications`"
            fix = f"label several jobs of each of two or more applications, {where}"
            raise InputError(Problem(source, None, f"cannot teach a model: {error}", fix)) from None
        if not has_shap:
            return Trained(outcome.raw, [*outcome.report, "", f"For a SHAP summary, {_INSTALL}."])
        summary = summarise(outcome, examples.labelled())
    if request.plot:
        write_output(request.plot, summary.picture(request.plot.suffix[1:].lower()))
    return Trained(outcome.raw, [*outcome.report, *summary.lines()])


def _stored(request: TrainRequest) -> Examples:
    if not (applications := request.config.alerter.applications):
        fix = "name a config that sets `alerter.applications` with --config, or a labelled file with --series"
        raise InputError(Problem(str(request.store), None, "no patterns say which job is which application", fix))
    with read_store(request.store) as snapshot:
        examples = from_store(snapshot, Patterns(applications))
    if not len(examples.ids):
        fix = "let the alerter sample jobs while they run; imported jobs have no series"
        raise InputError(Problem(str(request.store), None, "has no finished job with enough samples", fix))
    return examples


def retrain(settings: AlerterConfig) -> list[str]:
    with read_store(settings.data_dir / FILE_NAME) as store:
        jobs = from_store(store, Patterns(settings.applications)).labelled()
    sizes = Counter(jobs.labels)
    ready = jobs.part([row for row, label in enumerate(jobs.labels) if sizes[label] >= FEWEST_PER_CLASS])
    try:
        with threadpool_limits(1):
            outcome = compare_and_train(ready)
    except UnteachableError as error:
        return [printable(f"no new application model: of the applications with {FEWEST_PER_CLASS} jobs, {error}")]
    write_output(site_model_path(settings.data_dir, KIND), outcome.raw)
    return [f"a new application model is in force. {outcome.report[0]}"]
