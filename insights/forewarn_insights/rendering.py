"""The Jinja environment of all HTML. Whatever a template prints is escaped, printable and of bounded length."""

import math
import re
import time
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from forewarn_common.durations import format_ago, format_rounded
from forewarn_common.text import counted, percent, printable, shorten, size
from forewarn_insights.efficiency.scores import NOT_MEASURED

MAX_TEXT = 800


_PREFIXES = ("", "k", "M", "G", "T", "P", "E")


def as_text(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return shorten(printable(value[: MAX_TEXT + 1]), MAX_TEXT)


def day(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds))


def link(page: str, /, **params: object) -> str:
    """Make a relative link to another page, which works behind any path prefix."""
    query = urlencode({name: value for name, value in params.items() if value}, errors="replace")
    return f"{page}?{query}" if query else page


def amount(value: float, unit: str = "") -> str:
    """Spell a number with three digits at most, as in `1.25 MB/s`."""
    value = float(f"{value:.3g}")
    step = int(math.log10(abs(value)) // 3) if 1 <= abs(value) < 1000 ** len(_PREFIXES) else 0
    space = " " if unit else ""
    return f"{value / 1000**step:.3g}{space}{_PREFIXES[step]}{unit}"


def _clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))


def _minute(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def unbroken(text: str) -> Markup:
    """Keep each of a command's options on one line. A browser would end a line after the dashes of `--mem`."""
    parts = re.split(r"((?<!\S)--?[A-Za-z]\S*)", str(as_text(text)))
    return Markup("").join(
        Markup('<span class="option">{}</span>').format(part) if place % 2 else part for place, part in enumerate(parts)
    )


TEMPLATES = Environment(
    loader=PackageLoader("forewarn_insights"),
    autoescape=True,
    finalize=as_text,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"NOT_MEASURED": NOT_MEASURED, "link": link}
TEMPLATES.filters |= {
    "amount": amount,
    "clock": _clock,
    "counted": counted,
    "day": day,
    "ago": format_ago,
    "duration": lambda seconds: format_rounded(max(seconds, 0)),
    "in_full": lambda text: escape(printable(text)),
    "minute": _minute,
    "number": lambda value: NOT_MEASURED if value is None else f"{value:,.0f}",
    "one_line": lambda text: " ".join(text.split()),
    "percent": percent,
    "sentence": lambda phrase: f"{phrase[:1].upper()}{phrase[1:]}.",
    "shorten": shorten,
    "size": size,
    "unbroken": unbroken,
}
