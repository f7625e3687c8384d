"""Numbers and lists as people read them. Machine-readable output must not use these, because they round."""

from collections.abc import Sequence

_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")


def percent(share: float) -> str:
    """Format a share as "83%", with a decimal only near the ends. Only none is 0%, and only all is 100%."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    if share < 0.1 or 0.99 < share < 1:
        return f"{round(share, 3):.1%}".replace(".0%", "%")
    return f"{round(share, 2):.0%}"


def size(amount: float) -> str:
    """Format a number of bytes, as in "1.5 GiB"."""
    power = sum(amount >= 1024**n for n in range(1, len(_BYTE_UNITS)))
    number = f"{amount / 1024**power:,.1f}".removesuffix(".0")
    return f"{number} {_BYTE_UNITS[power]}"


def listed(items: Sequence[str], limit: int | None = None) -> str:
    """Join items as "a, b and c". Those beyond `limit` are only counted."""
    if limit is not None and len(items) > limit:
        items = [*items[:limit], f"{len(items) - limit:,} more"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"
