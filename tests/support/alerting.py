"""Running rules on the embedded source, with series and a clock that the test controls."""

from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.server.wiring import load_groups, queries_of
from forewarn_common.config.settings import AlerterConfig, Config


def rule_file(*rules, **group):
    return {"groups": [{"name": "test", **group, "rules": list(rules)}]}


class Bench:
    def __init__(self, *files, interval=60.0, **loading):
        groups = load_groups(Config(alerter=AlerterConfig.model_construct(interval=interval)), files, **loading)
        self.now, self.interval, self._text = 1_700_000_000.0, interval, ""
        self.source = EmbeddedSource()
        self.source.configure({"exporter": self._fetch}, queries_of(groups))
        self.engine = Engine(groups, self.source, self.source.storage.append)

    async def _fetch(self):
        if self._text is None:
            raise ValueError("the exporter is away")
        return self._text.encode()

    async def tick(self, text):
        """Scrape this exposition text, or fail to if it is None, and evaluate."""
        self.now, self._text = self.now + self.interval, text
        await self.source.scrape(self.now)
        await self.engine.evaluate(self.now)
        return self.active()

    def active(self):
        return [alert for part in self.engine.alerts.values() for alert in part.values() if alert.state != "resolved"]

    async def states(self, texts):
        """Give one character a scrape: `.` for no alert, `p` for pending and `F` for firing."""
        seen = ""
        for text in texts:
            states = {alert.state for alert in await self.tick(text)}
            seen += "F" if "firing" in states else "p" if states else "."
        return seen


def frames_of(storage):
    """Spell out every frame, by its metric, origin and time."""
    return {
        (*key, frame.time): {
            "time": frame.time,
            "series": list(stream.table(frame)),
            "values": stream.table(frame).numbers.tolist(),
            "stands_until": frame.stands_until,
        }
        for key, stream in storage.streams().items()
        for frame in stream.frames
    }
