"""What is said of users: their names, a stand-in for each, or nothing."""

import hmac
from collections.abc import Callable
from functools import lru_cache

from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError
from forewarn_common.textfile import read_bytes

Disguise = Callable[[str], str]


def load_disguise(config: Config) -> Disguise | None:
    """Give the function from a user's name to what stands for it, or None if names stay as they are."""
    settings = config.exporter
    if settings.user_labels != "hashed":
        return None if settings.user_labels == "plain" else lambda _: ""
    path = settings.user_hash_key_file
    assert path is not None  # `load_config` sees to that.
    try:
        key, fault = read_bytes(path, 1 << 20).strip(), "is empty"
    except InputError as error:
        key, fault = b"", error.problems[0].cause
    if not key:
        cause = f"user_hash_key_file: {path} {fault}"
        fix = "name a file with a secret, such as from `openssl rand -hex 32`"
        raise InputError(config.problem(("exporter", "user_hash_key_file"), cause, fix))
    return lru_cache(maxsize=1 << 16)(lambda user: user and hmac.digest(key, user.encode(), "sha256").hex()[:12])
