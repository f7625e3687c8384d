"""Choosing the cluster names under which imported jobs join those that the alerter records."""

from collections.abc import Collection

from forewarn_alerting.store.store import Store
from forewarn_common.text import printable


def live_clusters(store: Store, expected: str | None) -> set[str]:
    """Give the names in the alerter's feeds, or else the one that it is expected to use."""
    return store.history.live_clusters() or (set() if expected is None else {expected})


def choose_names(store: Store, cells: Collection[str], live: set[str], default: str) -> dict[str, str]:
    """Map each Cluster cell to a name in the store, and remember that, so that a later import does the same.

    Slurm's name for a cluster need not be the site's `cluster`, which is often unset. So the files' only cluster is
    taken to be the alerter's only cluster, unless an earlier import has shown that to be another.
    """
    only = next(iter(live)) if len(live) == 1 else None
    names = set(cells) - {""}
    chosen = store.history.imported_clusters()
    for name in names - chosen.keys():
        chosen[name] = only if only is not None and len(names) == 1 and only not in chosen.values() else name
    store.history.add_imported_clusters(chosen)
    return {cell: chosen[cell] if cell else default or only or "" for cell in cells}


def describe(cell: str, name: str, live: set[str]) -> str:
    """Say where the jobs went, and how to have it otherwise."""
    text = f"under {_called(name)}"
    if name in live:
        text += ", with the alerter's own jobs"
        if cell and cell != name:
            text += f" (Slurm calls it `{cell}`; if that is another cluster, it needs --cluster {cell})"
    elif live:
        other = min(live)
        text += f", apart from the alerter's jobs under {_called(other)} (to join them, use --cluster '{other}')"
    return printable(text)


def _called(name: str) -> str:
    return f"the cluster `{name}`" if name else "no cluster name"
