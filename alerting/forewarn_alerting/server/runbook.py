"""The runbook as a web page, so that an alert's link works where there is no internet."""

import html
import re
from collections.abc import Callable
from functools import cache

from aiohttp import web

from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_common.net.callers import Audience, open_to

ROUTE = "/runbook"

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


def runbook_routes(cluster: Callable[[], str]) -> list[web.RouteDef]:
    async def serve(_: web.Request) -> web.Response:
        whose = f"<span>Cluster: <strong>{html.escape(cluster())}</strong></span>" if cluster() else ""
        bar = f'<nav><a href="./">← Back to forewarn</a> {whose}</nav>'
        return web.Response(
            text=_HEAD + bar + _page(), content_type="text/html", headers={"Content-Security-Policy": _POLICY}
        )

    return [open_to(Audience.ANYONE, web.get(ROUTE, serve))]


@cache
def _page() -> str:
    from markdown_it import MarkdownIt

    text = builtin_rule_files()[0].with_name("runbook.md").read_text(encoding="utf-8")
    body = MarkdownIt("commonmark", {"html": False}).enable("table").render(text)
    # A browser would end a line after the dashes of `--mem`.
    body = re.sub(r"(?:(?<=\s)|(?<=<code>))--?[A-Za-z][^\s<]*", r'<span class="option">\g<0></span>', body)
    return re.sub(r"<h2>(\w+)</h2>", lambda title: f'<h2 id="{anchor(title[1])}">{title[1]}</h2>', body)
