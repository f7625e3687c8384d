"""The list of built-in models. Everything else finds them here."""

from importlib import import_module

from forewarn_alerting.models.interface import ModelKind
from forewarn_alerting.rules.model import Model, Score
from forewarn_alerting.series.source import Source
from forewarn_common.problems import BadValueError, suggest
from forewarn_common.text import shorten

# Each is a folder beside this file, and the name of a ModelKind in that folder's kind.py.
_REGISTERED = (
    ("job_risk", "JOB_FAILURE"),
    ("job_risk", "RUNTIME"),
    ("job_series", "JOB_SERIES"),
    ("node_anomaly", "NODE_ANOMALY"),
    ("application", "APPLICATION"),
    ("mining", "MINING"),
)

_kinds = [getattr(import_module(f"{__package__}.{folder}.kind"), name) for folder, name in _REGISTERED]
KINDS: dict[str, ModelKind] = {kind.name: kind for kind in _kinds}


def kind_for_rule(name: str) -> ModelKind:
    """Find the kind that a rule names. Raises BadValueError."""
    names = [kind.name for kind in KINDS.values() if kind.live]
    if name not in names:
        raise BadValueError(f"a rule can read no model called `{shorten(name)}`", suggest(name, names))
    return KINDS[name]


def resolve_unscored(name: str) -> Model:
    """Resolve a model's name for rules that are only checked, tested or exported. The model scores nothing."""
    return kind_for_rule(name).for_rules(_no_scores)


async def _no_scores(source: Source, now: float) -> list[Score]:
    return []
