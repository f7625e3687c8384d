"""Rendering a rule's templates, and running the queries that they turn out to need."""

import asyncio
import time

from forewarn_alerting.rules.condition import Finding
from forewarn_alerting.rules.rule import AlertRule
from forewarn_alerting.rules.state import Breach
from forewarn_alerting.rules.templates import Context, UnansweredQueryError
from forewarn_alerting.series.source import QueryError, Source, Vector
from forewarn_common.problems import BadValueError

# For one evaluation of one rule. A query for each alert must not hold up the alerts when a thousand nodes fail.
MAX_QUERIES = 200
MAX_SECONDS = 10.0


async def render_all(rule: AlertRule, findings: list[Finding], source: Source, context: Context) -> list[Breach]:
    breaches: list[Breach] = []
    deadline = time.monotonic() + MAX_SECONDS
    while len(breaches) < len(findings):
        try:
            breaches.append(rule.breach(findings[len(breaches)], context))
        except UnansweredQueryError as need:
            context.answers[need.expr] = await _answer(need.expr, source, context, deadline - time.monotonic())
    return breaches


async def _answer(expr: str, source: Source, context: Context, seconds_left: float) -> Vector | str:
    if len(context.answers) >= MAX_QUERIES:
        return f"this rule's templates need more than {MAX_QUERIES} different queries"
    too_slow = f"this rule's template queries take more than {MAX_SECONDS:g}s"
    if seconds_left <= 0:
        return too_slow
    try:
        async with asyncio.timeout(seconds_left):
            return await source.instant(expr, context.now)
    except TimeoutError:
        return too_slow
    except (QueryError, BadValueError) as error:
        return str(error)
