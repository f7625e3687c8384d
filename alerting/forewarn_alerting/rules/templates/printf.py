"""Go's `printf`."""

import math
import re
from typing import Any

from forewarn_alerting.rules.templates.formats import show

MAX_WIDTH = 999

_VERB = re.compile(r"%([-+ 0#]*)(\*|\d*)(?:(\.)(\*|\d*))?(?:\[([1-9]\d{0,3})\])?(.?)", re.DOTALL)
# PromQL refuses a bare U+FFFD, which a label has in place of a byte that was not UTF-8.
_QUOTED = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\t": r"\t", "\r": r"\r", "\ufffd": r"\ufffd"})
_TYPES = {float: "float64", str: "string"}


def printf(template: str, *values: Any) -> str:
    position = 0

    def take() -> Any:
        nonlocal position
        position += 1
        return values[position - 1] if position <= len(values) else None

    def fill(match: re.Match[str]) -> str:
        nonlocal position
        flags, width, point, precision, index, verb = match.groups("")
        width, precision = (str(take()) if size == "*" else size for size in (width, precision))
        if max(abs(int(width or 0)), int(precision or 0)) > MAX_WIDTH:
            raise ValueError(f"printf takes no width or precision over {MAX_WIDTH}")
        if verb == "%":
            return "%"
        position = int(index) - 1 if index else position
        if (value := take()) is None:
            return f"%!{verb}(MISSING)"
        spelled = _spelled(value, verb, flags + width, point + precision)
        return f"%!{verb}({_type(value)}={show(value)})" if spelled is None else spelled

    return _VERB.sub(fill, template)


def _spelled(value: Any, verb: str, width: str, precision: str) -> str | None:
    """Give None if the verb does not go with the value. `width` has the flags before it."""
    if verb == "T":
        return f"%{width}s" % _type(value)
    if isinstance(value, bool):
        return f"%{width}s" % show(value) if verb in ("t", "v") else None
    if isinstance(value, int):
        return _whole(value, verb, width, precision)
    if isinstance(value, float):
        if verb not in tuple("eEfFgGv"):
            return None
        if math.isfinite(value) and (precision or verb in "eEfF"):
            return str(f"%{width}{precision}{verb.replace('v', 'g')}" % value)
        return f"%{width}s" % show(value)
    text = f"%{precision}s" % show(value)
    spellings = {"s": text, "v": text, "q": f'"{text.translate(_QUOTED)}"', "x": text.encode().hex()}
    spellings["X"] = spellings["x"].upper()
    return f"%{width}s" % spellings[verb] if verb in spellings else None


def _whole(number: int, verb: str, width: str, precision: str) -> str | None:
    if verb in tuple("doxXcv"):
        return str(f"%{width}{precision}{verb.replace('v', 'd')}" % number)
    if verb == "b":
        return f"%{width}d" % int(f"{number:b}")
    return None


def _type(value: object) -> str:
    return _TYPES.get(type(value), type(value).__name__)
