"""The runbook as a web page, so that an alert's link works where there is no internet."""

import html
import re
from collections.abc import Callable
from functools import cache

from aiohttp import web

from forewarn_alerting.rules.files import builtin_rule_files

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
h2 { overflow-wrap: anywhere; }
table { display: block; overflow-x: auto; border-collapse: collapse; }
th, td { padding: 0.2rem 0.6rem; border-bottom: 1px solid #8884; text-align: left; }
code { background: #8882; padding: 0 0.2rem; overflow-wrap: anywhere; }
h2:target { background: #fc04; }
</style>
"""


def anchor(alert: str) -> str:
    """Name an entry as Markdown viewers do, so that the runbook's own links work in both."""
    return alert.lower()


def has_entry(alert: str) -> bool:
    return f'<h2 id="{anchor(alert)}">' in _page()


def runbook_routes(cluster: Callable[[], str]) -> list[web.RouteDef]:
    async def serve(_: web.Request) -> web.Response:
        whose = f"<p>Cluster: <strong>{html.escape(cluster())}</strong></p>" if cluster() else ""
        return web.Response(
            text=_HEAD + whose + _page(), content_type="text/html", headers={"Content-Security-Policy": _POLICY}
        )

    return [web.get(ROUTE, serve)]


@cache
def _page() -> str:
    from markdown_it import MarkdownIt

    text = builtin_rule_files()[0].with_name("runbook.md").read_text(encoding="utf-8")
    body = MarkdownIt("commonmark", {"html": False}).enable("table").render(text)
    return re.sub(r"<h2>(\w+)</h2>", lambda title: f'<h2 id="{anchor(title[1])}">{title[1]}</h2>', body)
