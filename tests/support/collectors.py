"""Running one collector on a reply that the test wrote."""

from forewarn_common.transport import CommandResult, Reply
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.exposition import assemble
from forewarn_exporter.inventory import Inventory
from forewarn_exporter.metrics import Samples
from tests.support.exposition import Scrape


def collect(kind, *, files=None, mounts=None, output=None, node="n1", inventory=None):
    """`output` answers the collector's commands: text, a CommandResult, or a function of the command."""
    is_slurm = kind.name.startswith("slurm")
    collector = kind(Context("" if is_slurm else node, inventory or Inventory()))
    results = {}
    for command in collector.request().commands:
        result = output(command) if callable(output) else output
        results[command.name] = CommandResult(0, result) if isinstance(result, str) else result
    samples = Samples("", None if is_slurm else node)
    collector.collect(Reply(files or {}, results, mounts or {}), samples)
    scrape = Scrape(assemble([samples.render()]))
    scrape.bad_lines = samples.bad_lines
    return scrape
