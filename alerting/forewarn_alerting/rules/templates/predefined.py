"""Named templates that every rule can call, as in `{{ template "forewarn.percent" $value }}`.

They round for a reader, which Prometheus' `humanize` functions do not. Each is a Python function here, and a Go
template with the same output in exported rules.
"""

from collections.abc import Callable
from typing import NamedTuple

from forewarn_common import wording


class Predefined(NamedTuple):
    function: Callable[[float], str]
    for_prometheus: str


PREDEFINED = {
    "forewarn.percent": Predefined(
        wording.percent,
        "{{ if and (gt . 0.0) (lt . 0.001) }}under 0.1%"
        "{{ else if and (gt . 0.999) (lt . 1.0) }}over 99.9%"
        '{{ else if or (lt . 0.1) (and (gt . 0.99) (lt . 1.0)) }}{{ printf "%.3f" . | humanizePercentage }}'
        '{{ else }}{{ printf "%.2f" . | humanizePercentage }}{{ end }}',
    ),
    "forewarn.duration": Predefined(
        wording.duration,
        "{{ if and (gt . 0.5) (lt . 1.5) }}1 second"
        '{{ else if lt . 120.0 }}{{ printf "%.0f" . }} seconds'
        # Prometheus' templates can do arithmetic only by way of a query.
        '{{ else if lt . 7200.0 }}{{ printf "%f / 60" . | query | first | value | printf "%.0f" }} minutes'
        '{{ else if lt . 172800.0 }}{{ printf "%f / 3600" . | query | first | value | printf "%.2g" }} hours'
        '{{ else if lt . 864000.0 }}{{ printf "%f / 86400" . | query | first | value | printf "%.2g" }} days'
        '{{ else }}{{ printf "%f / 86400" . | query | first | value | printf "%.0f" }} days{{ end }}',
    ),
}


def definitions_for_prometheus(text: str) -> str:
    """Return a `define` for each predefined template that the text calls."""
    used = {name: template for name, template in PREDEFINED.items() if name in text}
    return "".join(f'{{{{ define "{name}" }}}}{each.for_prometheus}{{{{ end }}}}' for name, each in used.items())
