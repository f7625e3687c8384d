"""Turning facts into HTML. Whatever a template prints is escaped, printable and of bounded length."""

import math
import re
import time
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from forewarn_alerting.models.job_risk.estimate import chance_text
from forewarn_alerting.models.job_risk.outlook import ENDINGS
from forewarn_alerting.server import runbook
from forewarn_common.durations import format_rounded
from forewarn_common.text import counted, printable, shorten
from forewarn_insights.efficiency.scores import NOT_MEASURED
from forewarn_insights.efficiency.wording import size

LONGEST_TEXT = 800
_PREFIXES = ("", "k", "M", "G", "T", "P", "E")


def link(page: str, /, **choices: object) -> str:
    """All pages are side by side, so that these relative links work behind any path prefix."""
    query = urlencode({name: value for name, value in choices.items() if value}, errors="replace")
    return f"{page}?{query}" if query else page


def safe_url(url: str) -> str:
    """Give a rule's link if a browser would take it for a web page, and not for a script."""
    return url if re.match(r"https?://", url, re.IGNORECASE) else ""


def runbook_link(url: str, alert: str) -> str:
    """The alerter may not know the address by which the reader has reached it."""
    own = f"{runbook.ROUTE}#{runbook.anchor(alert)}"
    return own.removeprefix("/") if url.endswith(own) and runbook.has_entry(alert) else safe_url(url)


def amount(value: float, unit: str = "") -> str:
    """Spell a number with three digits at most, as in `1.25 MB/s`."""
    value = float(f"{value:.3g}")
    step = int(math.log10(abs(value)) // 3) if 1 <= abs(value) < 1000 ** len(_PREFIXES) else 0
    return f"{value / 1000**step:.3g}{' ' * bool(unit)}{_PREFIXES[step]}{unit}"


def percent(share: float) -> str:
    return f"{100 * share:.1g}%" if 0 < share < 0.01 else f"{share:.0%}"


def _span(seconds: float) -> str:
    return format_rounded(max(seconds, 0))


def _clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))


def _number(value: float | None) -> str:
    return NOT_MEASURED if value is None else f"{value:,.0f}"


def _unbroken(text: str) -> Markup:
    """Keep each of a command's options on one line. A browser would end a line after the dashes of `--mem`."""
    parts = re.split(r"((?<!\S)--?[A-Za-z]\S*)", str(_as_text(text)))
    return Markup("").join(
        Markup('<span class="option">{}</span>').format(part) if place % 2 else part for place, part in enumerate(parts)
    )


def _as_text(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return shorten(printable(value[: LONGEST_TEXT + 1]), LONGEST_TEXT)


TEMPLATES = Environment(
    loader=PackageLoader("forewarn_insights.web"),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"link": link, "ENDINGS": ENDINGS, "NOT_MEASURED": NOT_MEASURED}
TEMPLATES.filters |= {
    "amount": amount,
    "chance": chance_text,
    "clock": _clock,
    "counted": counted,
    "number": _number,
    "one_line": lambda text: " ".join(text.split()),
    "percent": percent,
    "runbook_link": runbook_link,
    "safe_url": safe_url,
    "shorten": shorten,
    "size": size,
    "span": _span,
    "unbroken": _unbroken,
}
