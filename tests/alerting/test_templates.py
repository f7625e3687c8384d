from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from forewarn_alerting.rules.templates import Template
from forewarn_common.problems import BadValueError
from tests.support.alerting import rule_file
from tests.support.monitoring import promtool

LABELS = {"node": "n1.example.org:9100", "reason": "fan {{ $value }} é"}
VALUES = [0, 3, -0.25, 0.12345, 0.00001234, 59.99, 1000, 1024, 93784, 100000, 1234567, 1.5e21, -3600]
TEMPLATES = [
    "{{ $value }} {{ .Value }} {{ $labels.reason }} {{ .Labels.node }} [{{ $labels.missing }}]",
    "{{ $value | humanize }} {{ humanize1024 $value }} {{ $value | humanizePercentage }}",
    "{{ if lt $value 1e9 }}{{ $value | humanizeDuration }} {{ humanizeTimestamp $value }}{{ end }}",
    '{{ printf "%.1f|%8.2e|%v|%.3g|%5s|%q|100%%" $value $value $value $value "a" $labels.reason }}',
    '{{ $value | printf "%d" }} {{ printf "%s" $value }} {{ print $value 1 "a" 2 }}',
    "{{ if gt $value 1000.0 }}big{{ else if $value }}small{{ else }}zero{{ end }}",
    "{{ with $labels.missing }}{{ . }}{{ else }}none{{ end }} {{ with $labels.node }}{{ . }}{{ end }}",
    "{{ range $name, $text := $labels }}{{ $name }}={{ $text }};{{ end }} {{ $labels }} {{ len $labels }}",
    'a  {{- /* a comment */ -}}  b {{ "}}" }} {{ $short := stripPort $labels.node }}{{ $short | toUpper }}',
    '{{ index $labels "node" | stripDomain }} {{ $labels.reason | title }} {{ $labels.reason | urlquery }}',
    '{{ reReplaceAll `^(\\w+)\\..*` "${1}x$1" $labels.node }} {{ match "^n" $labels.node }} {{ parseDuration "1h" }}',
    '{{ or $labels.missing "default" }} {{ and (eq $labels.missing "x" "") (not false) }} {{ "1500" | humanize }}',
]


def test_templates_render_as_prometheus_renders_them(write):
    labels = ",".join(f'{name}="{value}"' for name, value in LABELS.items())
    annotations = {f"t{number}": text for number, text in enumerate(TEMPLATES)}
    write("r.yml", rule_file({"alert": "A", "expr": "m", "annotations": annotations}))
    tests = []
    for value in map(float, VALUES):
        ours = {
            name: Template(text).render({"__name__": "m", **LABELS}, value, {}) for name, text in annotations.items()
        }
        case = {"eval_time": "0m", "alertname": "A", "exp_alerts": [{"exp_labels": LABELS, "exp_annotations": ours}]}
        series = [{"series": f"m{{{labels}}}", "values": repr(value)}]
        tests.append({"interval": "1m", "input_series": series, "alert_rule_test": [case]})
    assert "SUCCESS" in promtool("test", "rules", write("t.yml", {"rule_files": ["r.yml"], "tests": tests}))


def test_a_template_that_fails_leaves_its_error_in_the_text():
    assert Template("{{ $labels.node | humanize }}").render(LABELS, 1.0, {}).startswith("<error expanding template:")


def test_values_that_are_not_finite():
    template = Template('{{ $value }} {{ $value | humanizeDuration }} {{ printf "%.1f" $value }}')
    assert template.render({}, float("inf"), {}) == "+Inf +Inf +Inf"
    assert template.render({}, float("nan"), {}) == "NaN NaN NaN"


WORDS = [
    "{{",
    "}}",
    " ",
    "if ",
    "else",
    "end",
    "range ",
    "$value",
    "$labels",
    "$x",
    ":=",
    ",",
    "|",
    "(",
    ")",
    '"',
    "1",
    ".",
    "len",
    "-",
]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(WORDS), max_size=8).map("".join))
def test_any_text_renders_or_is_refused(text):
    with suppress(BadValueError):
        assert isinstance(Template(f"{{{{{text}}}}}").render(LABELS, 1.0, {}), str)
