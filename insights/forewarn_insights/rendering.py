"""The Jinja environment of all HTML. Whatever a template prints is escaped, printable and of bounded length."""

import time

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from forewarn_common.text import counted, printable, shorten
from forewarn_common.wording import percent, size
from forewarn_insights.efficiency.scores import NOT_MEASURED

MAX_TEXT = 800


def as_text(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return shorten(printable(value[: MAX_TEXT + 1]), MAX_TEXT)


def day(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds))


TEMPLATES = Environment(
    loader=PackageLoader("forewarn_insights"),
    autoescape=True,
    finalize=as_text,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["NOT_MEASURED"] = NOT_MEASURED
TEMPLATES.filters |= {
    "counted": counted,
    "day": day,
    "in_full": lambda text: escape(printable(text)),
    "number": lambda value: NOT_MEASURED if value is None else f"{value:,.0f}",
    "percent": percent,
    "shorten": shorten,
    "size": size,
}
