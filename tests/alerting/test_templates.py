from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forewarn_alerting.rules.templates import Context, External, Template, UnansweredQueryError
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.embedded.source import Need, retentions_for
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
    "{{ $t := toTime 1705150805 }}{{ print $t.Year $t.Day $t.Hour $t.Minute $t.Second $t.UnixNano }} {{ $t.Weekday }}",
    "{{ if gt $value .9 }}over{{ else if lt $value -.1 }}under{{ end }} {{ .5 | humanizePercentage }} {{ +.5e1 }}",
    "{{ print 1. 1.e2 1E-2 007 010 0o17 0x1F 0XE 0b101 1_000 1_0.5 0x1p-2 -0x10 00.5 'a' '\\n' 'é' }}",
    r'{{ "\x41\101\u00e9\U0001F525\xc3\xa9\t\\" }} {{ len "\a\v" }} {{ index "abc" 1 }} {{ printf "%q" "a\tb" }}',
    '{{ printf "%t %5t %o %X %08b %c %03d %+d %x %T %T" true false 8 255 5 65 7 7 "hi" $value "" }}',
    '{{ printf "%.2[2]f %[1]s %v|%-*s|%6.2s|" "a" $value 4 "b" "xyz" }}',
    '{{ printf "%[2]s %[1]s %[1]q" "a" "b" }} {{ printf "%*d|%.*f|%.f|%G" 4 1 2 $value $value 0.5 }}',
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
        ("{{ toDuration 90 | humanizeDuration }} {{ range 3 }}{{ . }}{{ end }}", "1m 30s 012"),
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
        ("{{ range 1000000000000 }}{{ end }}", "more than 100,000 steps"),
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
        ("{{ 1.2.3 }}", "unexpected `1.2.3`"),
        (r'{{ "\d" }}', "unexpected"),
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
        ('{{ printf "rate(a_%s[%s])" "b" "1h" | query }}', {"a_": 3600, "a_b": 3600, "b": 3600}),
        ('{{ $q := print "topk(1, a{k=\'" $labels.k "\'}) * NaN" }}{{ query $q }}', {"a": 300}),
        ('{{ query "max_over_time(rate(a[10m])[1h:])" }}', {"a": 4200}),
        ('{{ query `{__name__=~"a_.*"}` }}', {"a_1": 300}),
    ],
)
def test_the_metrics_that_queries_need_are_found(text, reach):
    kept = retentions_for(map(Need, Template(text).expressions), ["a_1", "b_1"])
    assert {name: retention.whole for name, retention in kept.items()} == reach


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
    "'",
    "x",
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
        template = Template(f"{{{{{text}}}}}")
        assert all(fault.fix for fault in template.faults(compile_query))
        assert isinstance(template.render(LABELS, 1.0, {}), str)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{{ if gt $labels.count 5 }}{{ end }}", "`gt` compares text with a number"),
        ("{{ if eq $labels.gpu 0 }}{{ end }}", "`eq` compares text with a number"),
        ("{{ .value }}", "the alert has no field `value`"),
        ("{{ with $labels.node }}{{ .Labels.node }}{{ end }}", "field Labels in text"),
        ("{{ if lt $value 0.0 }}{{ $value | toUpper }}{{ end }}", "`toUpper` cannot take a number"),
        ("{{ if $value }}{{ else }}{{ humanize $labels }}{{ end }}", "`humanize` cannot take a map"),
        ("{{ or $value (len $value) }}", "`len` cannot take a number"),
        ('{{ query "m" | value }}', "`value` cannot take a list of series"),
        ('{{ query "m" | first | humanize }}', "`humanize` cannot take a series"),
        ('{{ range query "m" }}{{ break }}{{ .Label.k }}{{ end }}', "field Label in a series"),
        ("{{ range $labels.node }}{{ end }}", "can't iterate over text"),
        ("{{ (toTime $value).Local }}", "field Local in a time"),
        ("{{ $eta | title }}", "`title` cannot take a number"),
        ('{{ parseDuration "1 hour" }}', "`parseDuration` fails"),
        ('{{ $pattern := "(" }}{{ match $pattern "" }}', "`match` fails"),
        ('{{ query "limitk(1, m)" }}', "`limitk` is outside"),
        ('{{ printf "info(%s)" $labels.__name__ | query }}', "`info` is outside"),
        ('{{ printf "m{node=%q" $labels.node | query }}', "is not valid PromQL"),
        ('{{ define "a" }}{{ query . }}{{ end }}{{ template "a" "m[5m]" }}', "not a range"),
    ],
)
def test_what_is_bound_to_fail_is_found_before_any_alert(text, cause):
    (fault,) = Template(text, ["eta"]).faults(compile_query, numbers=["eta"])
    assert cause in fault.cause


@pytest.mark.parametrize(
    "text",
    [
        *TEMPLATES,
        "{{ $labels.bytes | humanize1024 }} {{ slice $labels.id 0 8 }} {{ parseDuration $labels.window }}",
        '{{ printf "sum by (%s) (%s) > %s" $labels.by $labels.__name__ $labels.limit | query }}',
        '{{ printf "rate(m[%s]) > %f" $labels.window $value | query }} {{ index (query "m") 3 }}',
        '{{ with and (gt $value 5.0) (query "m") }}{{ . | first | value }}{{ end }}',
        '{{ define "a" }}{{ if . }}{{ .Value }}{{ end }}{{ end }}{{ template "a" }}',
        '{{ define "a" }}{{ if lt (len .) 9 }}{{ template "a" print . "x" }}{{ end }}{{ end }}{{ template "a" "x" }}',
    ],
)
def test_what_can_work_is_not_refused(text):
    assert Template(text).faults(compile_query) == []
