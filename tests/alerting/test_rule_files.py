import pytest

from forewarn_alerting.rules.files import configured_rule_files
from forewarn_alerting.server.wiring import load_groups
from forewarn_common.config.settings import Config, load_config
from forewarn_common.problems import InputError

HEAD = "groups:\n  - name: site\n    rules:\n      - alert: A\n"
HISTORY = "# or from the job history: node-victims"


def rule(*lines):
    """The first of the lines is line 5 of the file."""
    return HEAD + "".join(f"        {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("text", "line", "cause", "fix"),
    [
        (rule("expr: up", "for: 5"), 6, "for: `5` has no unit", "`5m` for minutes"),
        (rule("expr: up", "anotations: {}"), 6, "unknown key `anotations`", "did you mean `annotations`?"),
        ("- alert: A\n  expr: up\n", 1, "rules must be in a group", "`groups:`, `- name: site` and `  rules:`"),
        (rule("for: 5m"), 4, "`expr` is missing", "add one"),
        (rule("expr: up", "record: b"), 4, "exactly one name", "either `alert` or `record`"),
        (rule("expr: up = 0"), 5, "`up = 0` is not valid PromQL", "compare with `==`"),
        (rule("expr: up{node=n1}"), 5, "expected string", '{node="n1"'),
        (rule("expr: rate(up)"), 5, "is not valid PromQL", "rate(name[5m])"),
        (rule("expr: up[5m]"), 5, "not a range or a string", "avg_over_time"),
        (rule("expr: " + "up + " * 1200 + "1"), 5, "more than 2000 parts", "split it"),
        (rule("expr: limitk(3, up)"), 5, "`limitk` is outside the embedded source's", "set `alerter.prometheus`"),
        (rule("expr: histogram_count(up)"), 5, "`histogram_count` is outside", "docs/sources.md"),
        (rule("expr: mad_over_time(up[5m])"), 5, "`mad_over_time` is outside", "docs/sources.md"),
        (rule("expr: rate(up[30d:1ms])"), 5, "takes 2,592,000,000 steps, and the limit is 100,000", "longer step"),
        (rule("expr: rate(rate(up[1d:])[1d:])"), 5, "takes 2,073,600 steps", "longer step"),
        (rule("expr: up @ -5"), 5, "`@` with a time before 1970", "docs/sources.md"),
        (rule("expr: up @ 1e12"), 5, "`@` with a time after the year 9999", "docs/sources.md"),
        (rule('expr: count_values("a b", up)'), 5, "`a b` cannot be a name", "letters, digits and _"),
        (rule('expr: label_join(up, "", "")'), 5, "cannot be a name", "letters, digits and _"),
        (rule('expr: label_replace(up, "a", "", "b", "(")'), 5, "not a regular expression", "RE2"),
        (rule('expr: up{a=~"a{1001}"}'), 5, "not a regular expression", "counts over 1000"),
        (rule("expr: up", "labels: {a-b: c}"), 6, "`a-b` cannot be a name", "letters, digits and _"),
        (rule("expr: up", "labels: [a]"), 6, "`labels` must hold keys and values", "name: ..."),
        (rule("expr: up", "annotations:", "  s: {{ $value }} high"), 7, "not valid YAML", "in quotes"),
        (rule("expr: up", "annotations:", "  s: '{{ $vlaue }}'"), 7, "have no `$vlaue`", "did you mean `$value`?"),
        (rule("expr: up", "annotations:", "  s: '{{ $eta }}'"), 7, "have no `$eta`", "$labels"),
        (rule("expr: up", "annotations:", "  s: '{{ $value | humanise }}'"), 7, "`humanise`", "`humanize`?"),
        (rule("expr: up", "annotations:", "  s: '{{ $value'"), 7, "`{{` is not closed", "add `}}`"),
        (rule("expr: up", "annotations:", "  s: '{{ if 1 }}'"), 7, "`if` is not closed", "{{ end }}"),
        (rule("expr: up", "forecast: {within: 1h}"), 6, "exactly one limit", "`reaches` or `falls_to`"),
        (rule("expr: up", "forecast: {reaches: 1}"), 6, "`within` is missing", "add `within:`"),
        (rule("expr: up", "forecast: {reaches: 90%, within: 1h}"), 6, "must be a number", "`0.9`"),
        (rule("expr: up", "forecast: {reaches: 1, within: 1h, confidence: 70}"), 6, "cannot be `70`", "less than 1"),
        (rule("expr: up", "forecast: {reach: 1, within: 1h}"), 6, "unknown key `reach`", "`reaches`?"),
        (
            rule("model:", "  above: 1", "  inputs: {a: up}", "  path: no.onnx"),
            8,
            "cannot be read",
            "rule file's folder",
        ),
        (rule("model:", "  above: 1", "  inputs: {a: up}", "  path: r.yml"), 8, "not an ONNX model", "export it again"),
        (rule("model:", "  path: m", "  above: 1", "  inputs:", "    a: up +"), 9, "not valid PromQL", "operator"),
        (rule("model: {name: job-failure, above: 80}"), 5, "scores from 0 to 1", "like 0.8"),
        (rule("expr: |", f"  up > 1  # threshold {HISTORY}s"), 5, "no measure `node-victimss`", "`node-victims`?"),
        (rule("expr: |", f"  up  {HISTORY}"), 5, "is compared with nothing", "# threshold"),
        (rule("expr: |", "  (up > 1  # threshold", f"  {HISTORY}", "  )"), 5, "a whole expression", "brackets"),
        ("groups:\n  - name: a\n  - name: a\n", 3, "already has a group `a`", "rename"),
        ("rules: []\n", 1, "unknown key `rules`", "belongs under `groups`"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_names_its_line_cause_and_fix(write, text, line, cause, fix):
    path = write("r.yml", text)
    with pytest.raises(InputError) as raised:
        load_groups(Config(), [path])
    (problem,) = raised.value.problems
    assert (problem.file, problem.line) == (str(path), line)
    assert cause in problem.cause
    assert fix in problem.fix


def test_prometheus_as_the_source_takes_all_of_promql(write):
    config = load_config(write("c.yml", "alerter: {prometheus: http://127.0.0.1:9}"))
    (group,) = load_groups(config, [write("r.yml", rule("expr: limitk(3, rate(up[30d:1s]))"))])
    assert [alert.name for alert in group.alerts] == ["A"]


def test_files_folders_and_wildcards_start_at_the_config(write, tmp_path):
    files = [write(f"etc [1]/{name}", rule("expr: up")) for name in ("one.yml", "site/a.yml", "more/b.YAML")]
    write("etc [1]/more/notes.txt", "not rules")
    config = load_config(write("etc [1]/c.yml", "alerter: {rules: [one.yml, site/*.yml, more, one.yml]}"))
    assert [group.file for group in load_groups(config, configured_rule_files(config))] == list(map(str, files))


def test_a_pattern_that_matches_nothing_is_an_error(write):
    with pytest.raises(InputError, match=r"c.yml:4: no rule file matches `stie/\*.yml`"):
        configured_rule_files(load_config(write("c.yml", "alerter:\n  rules:\n    - builtin\n    - stie/*.yml")))


def test_a_path_that_cannot_be_looked_at_is_an_error(write):
    with pytest.raises(InputError, match="cannot be read: File name too long"):
        configured_rule_files(load_config(write("c.yml", {"alerter": {"rules": "x" * 300}})))
