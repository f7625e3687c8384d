"""Finding a loaded rule's line in its file."""

from pathlib import Path

from forewarn_alerting.rules.rule import AlertRule, Group, RecordingRule
from forewarn_common.config.yamlfile import Document, Location, read_yaml
from forewarn_common.problems import Problem


class Places:
    def __init__(self, groups: list[Group]) -> None:
        self._groups = groups
        self._documents: dict[str, Document] = {}

    def problem(self, group: Group, rule: AlertRule | RecordingRule, keys: Location, cause: str, fix: str) -> Problem:
        if group.file not in self._documents:
            self._documents[group.file] = read_yaml(Path(group.file))
        index = [each.name for each in self._groups if each.file == group.file].index(group.name)
        return self._documents[group.file].problem(("groups", index, "rules", rule.position, *keys), cause, fix)
