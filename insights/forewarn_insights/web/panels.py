"""Tables that other packages add to the first page. `Panel` and `Series` are the public API."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from itertools import islice
from typing import NamedTuple

from forewarn_alerting.series.source import QueryError, Vector
from forewarn_insights.web.request import PageRequest

log = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "forewarn.panels"
MAX_ROWS = 50
PANEL_SECONDS = 2.0


class Series(NamedTuple):
    labels: dict[str, str]
    value: float


@dataclass(frozen=True)
class Panel:
    title: str
    columns: Sequence[str]
    queries: Sequence[str]
    rows: Callable[..., Iterable[Sequence[object]]]
    """Is given a list of `Series` for each query. Its cells are shown as text."""


class PanelTable(NamedTuple):
    title: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    has_more: bool = False
    error: str = ""


class InstalledPanel:
    """One package's panel. Its code may fail or hang, and must affect only this panel."""

    def __init__(self, entry: EntryPoint) -> None:
        self.queries: Sequence[str] = ()
        self._title, self._error = entry.name, ""
        self._panel: Panel | None = None
        self._running: Future[PanelTable] | None = None
        try:
            self._panel = _checked(entry.load())
            self._title, self.queries = self._panel.title, self._panel.queries
        except (Exception, SystemExit) as error:
            self._failed(f"it cannot be loaded from {entry.value}: {type(error).__name__}: {error}")

    async def shown(self, request: PageRequest) -> PanelTable:
        if self._panel is None:
            return PanelTable(self._title, error=self._error)
        try:
            if self._running is None or self._running.done():
                self._running = _start(self._panel, await request.query(*self.queries))
            shown = await asyncio.wait_for(asyncio.wrap_future(self._running), PANEL_SECONDS)
        except QueryError as error:
            return self._failed(str(error))
        except TimeoutError:
            return self._failed(f"it gave no rows in {PANEL_SECONDS:g} s")
        return self._failed(shown.error) if shown.error else shown

    def _failed(self, error: str) -> PanelTable:
        if not self._error:  # Pages refresh, and the log must not fill.
            log.warning("The panel %r failed: %s", self._title, error)
        self._error = error
        return PanelTable(self._title, error=error)


def installed_panels() -> list[InstalledPanel]:
    return [
        InstalledPanel(entry) for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name)
    ]


def _checked(panel: object) -> Panel:
    if not isinstance(panel, Panel):
        raise TypeError("it is not a Panel")
    for texts in ([panel.title], panel.columns, panel.queries):
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise TypeError("`title` must be a string, and `columns` and `queries` lists of strings")
    return panel


def _start(panel: Panel, answers: list[Vector]) -> Future[PanelTable]:
    """The thread is a daemon, so that one that hangs does not keep the alerter from stopping."""
    result = Future[PanelTable]()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            made = panel.rows(*([Series(dict(labels), value) for labels, value in each.items()] for each in answers))
            rows = [list(map(str, islice(row, len(panel.columns)))) for row in islice(made, MAX_ROWS + 1)]
            result.set_result(PanelTable(panel.title, panel.columns, rows[:MAX_ROWS], len(rows) > MAX_ROWS))
        except (Exception, SystemExit) as error:
            result.set_result(PanelTable(panel.title, error=f"{type(error).__name__}: {error}"))

    threading.Thread(target=run, name=f"panel {panel.title}", daemon=True).start()
    return result
