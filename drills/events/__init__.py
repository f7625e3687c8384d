"""What can happen in a drill. A new kind of event is one class, in any module of this folder."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, get_args

from pydantic import PlainValidator

from drills.events.base import Event
from forewarn_common.problems import BadValueError, suggest

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def _kinds(base: type[Event]) -> dict[str, type[Event]]:
    own = get_args(base.model_fields["what"].annotation) if "what" in base.model_fields else ()
    return dict.fromkeys(own, base) | {what: k for sub in base.__subclasses__() for what, k in _kinds(sub).items()}


def _event(value: object) -> Event:
    kinds, what = _kinds(Event), str(value.get("what", "") if isinstance(value, dict) else "")  # type: ignore[type-abstract]
    if what not in kinds:
        raise BadValueError(f"`what: {what}` is no kind of event", suggest(what, kinds))
    return kinds[what].model_validate(value)


AnyEvent = Annotated[Event, PlainValidator(_event)]
