"""Keeping secrets out of what is shown: others' error messages, and URLs."""

import hashlib
import re
from collections.abc import Iterable

# Anything shorter is no secret, and hiding it would only garble the text.
_SHORTEST = 4
# Nothing marks a token in a URL's path, so any part that is long and not just lower-case words is taken for one.
_TOKEN = re.compile(r"(?<=/)(?=[^/]{16})[^/A-Z0-9]*[A-Z0-9][^/]*")


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***")
    return text


def tokens_in(path: str) -> list[str]:
    return _TOKEN.findall(path)


def hide_tokens(path: str) -> str:
    """Four digits of a hash stand for each, so that two servers that differ only there keep labels of their own."""
    return _TOKEN.sub(lambda token: f"***{hashlib.sha256(token[0].encode(errors='replace')).hexdigest()[:4]}", path)
