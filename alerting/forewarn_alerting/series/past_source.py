"""The config's Prometheus, for a command that reads its past."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.series.source import QueryError
from forewarn_common.config.settings import Config
from forewarn_common.net.http import HttpClient, check_credentials
from forewarn_common.problems import InputError

SETTING = ("alerter", "prometheus")


@asynccontextmanager
async def open_prometheus(config: Config) -> AsyncIterator[PrometheusSource]:
    """A query that fails is raised as an InputError that points at the setting."""
    assert config.alerter.prometheus
    check_credentials(config, {SETTING: config.alerter.prometheus})
    http = HttpClient()
    try:
        yield PrometheusSource(config.alerter.prometheus, http)
    except QueryError as error:
        raise InputError(config.problem(SETTING, str(error), "check the URL and Prometheus")) from None
    finally:
        await http.close()
