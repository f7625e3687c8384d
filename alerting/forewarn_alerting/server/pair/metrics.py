"""What an alerter says of its pair on /metrics."""

from prometheus_client import CollectorRegistry, generate_latest

from forewarn_alerting.models.gauges import gauges_in
from forewarn_alerting.server.pair.model_files import ModelFetcher
from forewarn_alerting.server.pair.partner import Partner

GAUGES = {
    "forewarn_model_fetch_up": ("0 if the other alerter's model could not be fetched, or was refused.", ("model",)),
    "forewarn_pair_up": ("1 if the other alerter of a pair was heard from within four intervals.", ()),
}


def render_pair_metrics(partner: Partner, fetcher: ModelFetcher) -> bytes:
    if not partner.is_expected:
        return b""
    registry = CollectorRegistry()
    fetch_up, pair_up = gauges_in(registry, GAUGES).values()
    for kind, error in fetcher.errors.items():
        fetch_up.labels(kind).set(not error)
    pair_up.set(partner.is_up)
    return generate_latest(registry)
