"""The template filters of the web pages."""

import math
import re
import time
from collections.abc import Mapping
from urllib.parse import urlencode

from markupsafe import Markup

from forewarn_alerting.models.job_risk.estimate import chance_text
from forewarn_alerting.models.job_risk.outlook import ENDINGS
from forewarn_alerting.server import runbook
from forewarn_common.durations import format_rounded
from forewarn_insights.rendering import TEMPLATES, as_text

_PREFIXES = ("", "k", "M", "G", "T", "P", "E")


def link(page: str, /, **params: object) -> str:
    """Make a relative link to another page, which works behind any path prefix."""
    query = urlencode({name: value for name, value in params.items() if value}, errors="replace")
    return f"{page}?{query}" if query else page


def safe_url(url: str) -> str:
    """Return a rule's link if a browser would take it for a web page, and not for a script."""
    return url if re.match(r"https?://", url, re.IGNORECASE) else ""


def runbook_link(url: str, alert: str) -> str:
    """Make a link to the alerter's own runbook relative, since the reader may use another address."""
    own = f"{runbook.ROUTE}#{runbook.anchor(alert)}"
    return own.removeprefix("/") if url.endswith(own) and runbook.has_entry(alert) else safe_url(url)


def amount(value: float, unit: str = "") -> str:
    """Spell a number with three digits at most, as in `1.25 MB/s`."""
    value = float(f"{value:.3g}")
    step = int(math.log10(abs(value)) // 3) if 1 <= abs(value) < 1000 ** len(_PREFIXES) else 0
    space = " " if unit else ""
    return f"{value / 1000**step:.3g}{space}{_PREFIXES[step]}{unit}"


def _clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))


def _unbroken(text: str) -> Markup:
    """Keep each of a command's options on one line. A browser would end a line after the dashes of `--mem`."""
    parts = re.split(r"((?<!\S)--?[A-Za-z]\S*)", str(as_text(text)))
    return Markup("").join(
        Markup('<span class="option">{}</span>').format(part) if place % 2 else part for place, part in enumerate(parts)
    )


TEMPLATES.globals |= {"link": link, "ENDINGS": ENDINGS}
TEMPLATES.filters |= {
    "amount": amount,
    "chance": chance_text,
    "clock": _clock,
    "one_line": lambda text: " ".join(text.split()),
    "runbook_link": runbook_link,
    "safe_url": safe_url,
    "duration": lambda seconds: format_rounded(max(seconds, 0)),
    "unbroken": _unbroken,
}


def render(template: str, variables: Mapping[str, object]) -> str:
    return TEMPLATES.get_template(f"{template}.html").render(variables)
