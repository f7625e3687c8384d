"""The source of grafana/dashboards/. `make generated` writes them."""

from tools.dashboards import faults, gpus, health, job, node, overview, queue, quotas, risk, storage
from tools.dashboards.page import to_json

PAGES = [module.PAGE for module in (overview, queue, node, faults, gpus, job, storage, quotas, risk, health)]


def files() -> dict[str, str]:
    return {f"{page.name}.json": to_json(page, PAGES) for page in PAGES}
