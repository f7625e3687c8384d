"""When the job models are trained again."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from forewarn_alerting.models.schedule import Schedule
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import Config, JobRiskConfig

log = logging.getLogger(__name__)

FEWEST_JOBS = 500


async def keep_retraining(
    schedule: Schedule, store: Store, config: Callable[[], Config], is_wanted: Callable[[], bool]
) -> None:
    while True:
        settings = config().alerter.job_risk
        may_train = is_wanted() and not config().alerter.models_from
        if may_train and schedule.is_due(settings.retrain_interval) and _has_enough(store):
            await retrain(schedule, settings)
        await asyncio.sleep(config().alerter.interval)


async def retrain(schedule: Schedule, settings: JobRiskConfig) -> None:
    await schedule.train(settings.model_dump_json())
    # torch may be missing, crash or run out of memory, and the other models do not need it.
    if settings.deep and (error := schedule.error):
        log.warning("Training again without `deep`")
        await schedule.train(settings.model_copy(update={"deep": False}).model_dump_json())
        schedule.error = error


def _has_enough(store: Store) -> bool:
    with suppress(StoreError):
        return store.jobs.has_ended_jobs(FEWEST_JOBS)
    return False
