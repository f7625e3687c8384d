"""The runbook as a web page, so that an alert's link works where there is no internet."""

import html
import re
from collections.abc import Callable
from functools import cache

from aiohttp import web

from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.rules.overrides import entries_for
from forewarn_common.config.overrides import RuleOverride
from forewarn_common.config.settings import Config
from forewarn_common.durations import format_duration
from forewarn_common.exposition import format_value
from forewarn_common.net.callers import Audience, open_to

ROUTE = "/runbook"

# Anyone may read the page, and the values of other labels can name users.
_PUBLIC_LABELS = ("cluster", "partition", "node", "gpu", "severity")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
_HEAD = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>forewarn runbook</title>
<style>
body { font: 1rem/1.5 system-ui, sans-serif; max-width: 60rem; margin: 0 auto; padding: 0 1rem 80vh; }
html { scroll-padding-top: 3rem; overflow-wrap: anywhere; }
nav { position: sticky; top: 0; display: flex; gap: 1rem; justify-content: space-between; padding: 0.5rem 0; }
nav { background: Canvas; border-bottom: 1px solid #8884; }
table { border-collapse: collapse; overflow-wrap: normal; }
th, td { padding: 0.2rem 0.6rem; border-bottom: 1px solid #8884; text-align: left; }
.option { display: inline-block; }
code { background: #8882; padding: 0 0.2rem; }
h2:target { background: #fc04; }
@media (max-width: 50rem) {
  thead, td:empty { display: none; }
  table, tbody { display: block; overflow-wrap: anywhere; }
  tr { display: flex; flex-wrap: wrap; gap: 0 0.8rem; padding: 0.4rem 0; border-bottom: 1px solid #8884; }
  td { padding: 0; border: 0; }
  td:nth-child(3) { width: 100%; }
  td:nth-child(4)::before { content: "Threshold: "; }
  td:nth-child(5)::before { content: "For: "; }
}
</style>
"""


def anchor(alert: str) -> str:
    """Name an entry as Markdown viewers do, so that the runbook's own links work in both."""
    return alert.lower()


def has_entry(alert: str) -> bool:
    return f'<h2 id="{anchor(alert)}">' in _page()


def runbook_routes(config: Callable[[], Config]) -> list[web.RouteDef]:
    async def serve(_: web.Request) -> web.Response:
        cluster = config().cluster
        whose = f"<span>Cluster: <strong>{html.escape(cluster)}</strong></span>" if cluster else ""
        bar = f'<nav><a href="./">← Back to forewarn</a> {whose}</nav>'
        return web.Response(
            text=_HEAD + bar + _with_overrides(_page(), config()),
            content_type="text/html",
            headers={"Content-Security-Policy": _POLICY},
        )

    return [open_to(Audience.ANYONE, web.get(ROUTE, serve))]


def _with_overrides(page: str, config: Config) -> str:
    """Say under each alert's heading where the site departs from the table."""

    def noted(heading: re.Match[str]) -> str:
        overrides = sorted((entry.override for entry in entries_for(config, heading[1])), key=lambda o: not o.match)
        has_match = any(each.match for each in overrides)
        items = "".join(f"<li>{_described(each, has_match=has_match)}</li>" for each in overrides)
        return f"{heading[0]}<p>This site has changed the rule:</p><ul>{items}</ul>" if items else heading[0]

    return re.sub(r'<h2 id="\w+">(\w+)</h2>', noted, page)


def _described(override: RuleOverride, *, has_match: bool) -> str:
    where = " and ".join(
        f"{label} <code>{html.escape(pattern)}</code>" if label in _PUBLIC_LABELS else f"certain values of {label}"
        for label, pattern in override.match.items()
    )
    severity = override.labels.get("severity", "")
    changes = (
        "" if override.threshold is None else f"threshold {format_value(override.threshold)}",
        "" if override.within is None else f"within {format_duration(override.within)}",
        "" if override.hold is None else f"for {format_duration(override.hold)}",
        f"severity {severity}" if severity.isalpha() else "",
        "other labels" if override.labels.keys() - {"severity"} or "{{" in severity else "",
        "other annotations" if override.annotations else "",
    )
    what = (", ".join(filter(None, changes)) or "on") if override.enabled else "off"
    return f"With {where}: {what}" if where else f"{'By default' if has_match else 'Everywhere'}: {what}"


@cache
def _page() -> str:
    from markdown_it import MarkdownIt

    text = builtin_rule_files()[0].with_name("runbook.md").read_text(encoding="utf-8")
    body = MarkdownIt("commonmark", {"html": False}).enable("table").render(text)
    # A browser would end a line after the dashes of `--mem`.
    body = re.sub(r"(?:(?<=\s)|(?<=<code>))--?[A-Za-z][^\s<]*", r'<span class="option">\g<0></span>', body)
    return re.sub(r"<h2>(\w+)</h2>", lambda title: f'<h2 id="{anchor(title[1])}">{title[1]}</h2>', body)
