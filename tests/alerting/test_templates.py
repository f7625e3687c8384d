from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forewarn_alerting.rules.templates import Context, External, Template, UnansweredQueryError
from forewarn_alerting.sources.embedded.promql import compile_query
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
    '{{ reReplaceAll "(.*)" "<$1>" "ab" }} {{ reReplaceAll "x*" "-" "axé" }} {{ reReplaceAll `\\b|$` "|" "a b." }}',
    '{{ reReplaceAll `(?P<k>\\pL+)(x)?` "$k$2$9$$${k}s$" $labels.reason }} {{ reReplaceAll "" "-" "" }}',
    '{{ match "^a{,2}$" "aa" }} {{ match "a{,2}" "a{,2}" }} {{ match `^\\w$` "é" }} {{ match "^[[:alpha:]]$" "b" }}',
    '{{ match "a$" "a\\n" }} {{ match "a.b" "a\\nb" }} {{ match `\\Qa.\\E\\z` "a." }}',
    '{{ or $labels.missing "default" }} {{ and (eq $labels.missing "x" "") (not false) }} {{ "1500" | humanize }}',
    '{{ println $value "a" 1 }}{{ html "<a href=\'x\'>\\"&" 1 }} {{ js "<\'\\"\\\\=&\\né" }} {{ safeHtml "<b>" }}',
    '{{ slice $labels.node 3 10 }} {{ slice $labels.node 3 }} {{ len $labels.reason }} {{ urlquery "a/b ~" 1 }}',
    '{{ graphLink "up{a=\'b\'} > 0" }} {{ tableLink "up" }} {{ args 1 "a" $value }} {{ (args 1 2).arg1 }}',
    "{{ $externalLabels }} {{ .ExternalLabels.site }} {{ $externalURL }}",
    "{{ $a := 1 }}{{ $b := 1 }}{{ if true }}{{ $a = 2 }}{{ $b := 3 }}{{ $b = 4 }}{{ $b }}{{ end }}{{ $a }}{{ $b }}",
    '{{ $all := "" }}{{ range $k, $_ := $labels }}{{ $all = print $all $k }}{{ end }}{{ $all }}',
    '{{ with $x := "" }}{{ else }}[{{ $x }}]{{ end }}{{ range $value := $labels }}{{ end }}{{ $value }}',
    '{{ define "pair" }}{{ .arg0 }}={{ $.arg1 }}{{ end }}{{ template "pair" args "v" $value }} {{ .Value }}',
    '{{ query "m" | first | value }} {{ query "m" | first | label "node" }} [{{ query "m" | first | strvalue }}]',
    '{{ range $n, $s := query "x" | sortByLabel "k" }}{{ $n }}:{{ .Labels.k }}={{ $s.Value }} {{ end }}',
    '{{ with printf "x{k=%q}" "b" | query }}{{ (first .).Labels.k }} {{ index . 0 }} {{ len . }}{{ end }}',
    '{{ range query "none" }}{{ else }}empty{{ end }} {{ if and (query "none") (query "none" | first) }}{{ end }}',
    '{{ range slice (query "x" | sortByLabel "k") 1 }}{{ . | value }}{{ end }} {{ query "1+1" | first | value }}',
    '{{ range query "x" | sortByLabel "k" }}{{ if eq .Value 3.0 }}{{ continue }}{{ end }}'
    "{{ .Value }}{{ break }}{{ end }}",
    "{{ if lt $value 1e9 }}{{ $t := toTime $value }}{{ $t }} {{ $t.UTC.Unix }} {{ $t.UnixMilli }}{{ end }}",
    '{{ (toTime 1705150805.25).Format "Mon Monday Jan January _2 02 2006 06 1/2" }}',
    '{{ (toTime 1705150805.25).Format "15 3:04:05.000 5.999 PM pm MST Z07:00 -0700" }}',
    '{{ $t := (toTime "60").Add 3600000000000 }}{{ "15:04" | $t.Format }} {{ $t.Sub $t }} {{ printf "%s" $t }}',
]
OTHERS = {"c": 1.0, "a": 3.0, "b": 2.0}
EXTERNAL = External({"site": "x"}, "http://prometheus.example.org/a%20b")


def context_for(value):
    others = {(("__name__", "x"), ("k", key)): number for key, number in OTHERS.items()}
    answers = {"m": {(("__name__", "m"), *LABELS.items()): value}, "x": others, "none": {}, "1+1": {(): 2.0}}
    return Context(90.5, EXTERNAL, answers | {'x{k="b"}': dict([*others.items()][2:])})


def test_templates_render_as_prometheus_renders_them(write):
    labels = ",".join(f'{name}="{value}"' for name, value in LABELS.items())
    annotations = {f"t{number}": text for number, text in enumerate(TEMPLATES)}
    write("r.yml", rule_file({"alert": "A", "expr": "m", "annotations": annotations}))
    tests = []
    for value in map(float, VALUES):
        ours = {
            name: Template(text).render({"__name__": "m", **LABELS}, value, {}, context_for(value))
            for name, text in annotations.items()
        }
        case = {"eval_time": "0m", "alertname": "A", "exp_alerts": [{"exp_labels": LABELS, "exp_annotations": ours}]}
        series = [{"series": f"m{{{labels}}}", "values": repr(value)}]
        series += [{"series": f'x{{k="{key}"}}', "values": str(number)} for key, number in OTHERS.items()]
        external = {"external_labels": EXTERNAL.labels, "external_url": EXTERNAL.url}
        tests.append({"interval": "1m", **external, "input_series": series, "alert_rule_test": [case]})
    assert "SUCCESS" in promtool("test", "rules", write("t.yml", {"rule_files": ["r.yml"], "tests": tests}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ now }} {{ now | toTime }}", "90.5 1970-01-01 00:01:30.5 +0000 UTC"),
        (
            "{{ toDuration 0 }} {{ toDuration 0.0015 }} {{ toDuration 1e-6 }} {{ toDuration -90.5 }}",
            "0s 1.5ms 1µs -1m30.5s",
        ),
        ('{{ toDuration "86400" }} {{ (toDuration 5400).Hours }}', "24h0m0s 1.5"),
        ('{{ ("-1m" | parseDuration | toDuration | (toTime now).Add).Unix }}', "30"),
        ('{{ print externalURL "," pathPrefix }}', "http://prometheus.example.org/a%20b,/a b"),
        ('{{ urlQueryEscape "a b&é" }}', "a+b%26%C3%A9"),
    ],
)
def test_functions_that_promtool_2_cannot_run(text, expected):
    assert Template(text).render({}, 1.0, {}, context_for(1.0)) == expected


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("{{ $labels.node | humanize }}", "could not convert"),
        ('{{ query "none" | first }}', "no elements"),
        ('{{ index (query "x") -1 }}', "out of range"),
        ('{{ slice "ab" 0 3 }}', "out of range"),
        ("{{ (toTime 0).__class__ }}", "can't evaluate field"),
        ('{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}', "recursion"),
        ("{{ range $labels }}" * 20 + "{{ end }}" * 20, "more than 100,000 steps"),
        ('{{ printf "%1000000d" 1 }}', "no width or precision over 999"),
        ('{{ match (print "(" $labels.node) "" }}', "not a regular expression: missing )"),
    ],
)
def test_a_template_that_fails_leaves_its_error_in_the_text(text, error):
    rendered = Template(text).render(LABELS, 1.0, {}, context_for(1.0))
    assert rendered.startswith("<error expanding template:")
    assert error in rendered


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("{{ $a = 1 }}", "have no `$a`"),
        ("{{ if true }}{{ $a := 1 }}{{ end }}{{ $a }}", "have no `$a`"),
        ('{{ define "a" }}{{ $value }}{{ end }}', "have no `$value`"),
        ('{{ template "a" }}', "there is no template `a`"),
        ("{{ break }}", "outside any `range`"),
        ("{{ $labels.node 1 }}", "expected one value"),
        ("{{ now 1 }}", "does not take 1 values"),
        ('{{ $labels.node | match "n(?!1)" }}', "`n(?!1)` is not a regular expression"),
        ('{{ reReplaceAll `(a)\\1` "" "aa" }}', "not a regular expression: invalid escape"),
    ],
)
def test_a_wrong_template_is_refused_at_load(text, error):
    with pytest.raises(BadValueError) as refusal:
        Template(text)
    assert error in refusal.value.cause


@pytest.mark.parametrize(
    ("text", "reach"),
    [
        ('{{ printf "up %s" $value }}', {}),
        ('{{ query "a > 1e3 and b:c" | first | label "node" | printf "%.1f" }}', {"a": 300, "b:c": 300}),
        ('{{ printf "sum by (k) (rate(a{k=%q}[1h] offset 1m))" $labels.k | query }}', {"a": 3660}),
        ('{{ $q := print "topk(1, a{k=\'" $labels.k "\'}) * NaN" }}{{ query $q }}', {"a": 300}),
    ],
)
def test_the_metrics_that_queries_need_are_found(text, reach):
    kept = {name: span for expr in Template(text).expressions for name, span in compile_query(expr).reach.items()}
    assert kept == reach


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
    "query ",
    "toTime ",
    ".Format ",
    "template ",
    '"m"',
    "-",
]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(WORDS), max_size=8).map("".join))
def test_any_text_renders_or_is_refused(text):
    with suppress(BadValueError, UnansweredQueryError):
        assert isinstance(Template(f"{{{{{text}}}}}").render(LABELS, 1.0, {}), str)
