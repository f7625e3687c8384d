"""Built-in models as a running alerter has them."""

from functools import partial

from forewarn_alerting.models.interface import ModelContext
from forewarn_alerting.models.live import LiveModels
from forewarn_alerting.server.wiring import load_groups
from forewarn_alerting.store.store import FILE_NAME, Store


def live_models(config, store=None, **context):
    """With no `store`, it is one that has not been opened."""
    return LiveModels(ModelContext(config, store or Store(config.alerter.data_dir / FILE_NAME), **context))


def live_model(name, config, store=None, **context):
    """Return one model, as if a rule read it."""
    return live_models(config, store, thresholds={name: 0.8}, **context).context.live[name]


def live_groups(models):
    """Load the config's rules on these models."""
    config = models.context.config
    groups = load_groups(config, resolve_model=partial(models.resolve, config))
    models.configure(config, groups)
    return groups
