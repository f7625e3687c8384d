"""Reading `scontrol show` for partitions, reservations and licences."""

import re

_FIELD = re.compile(r"(?<!\S)(\w+)=(\S*)")


def parse_entities(output: str, name_key: str) -> dict[str, dict[str, str]]:
    """Give each record's fields, by its name. A name may hold spaces, and so may a later field that is not read."""
    entities = {}
    for record in f"\n{output}".split(f"\n{name_key}=")[1:]:
        name = re.split(r"\n| \w+=", record, maxsplit=1)[0]
        entities[name] = dict(reversed(_FIELD.findall(record, len(name))))
    return entities
