"""Numbers, strings and characters, as Go spells them."""

import re
from contextlib import suppress

from forewarn_common.problems import BadValueError

STRING = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`'
CHARACTER = r"'(?:[^'\\\n]|\\[^'\n]+|\\')'"
NUMBER = r"[-+]?\.?\d(?:[eEpP][-+]\d|[\w.])*"

_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.DOTALL)
_LETTERS = dict(zip(b"abfnrtv\\\"'", b"\a\b\f\n\r\t\v\\\"'", strict=True))


def constant(token: str) -> str | int | float:
    with suppress(ValueError, LookupError, TypeError, OverflowError):
        if re.fullmatch(STRING, token):
            return token[1:-1] if token[0] == "`" else _unescaped(token[1:-1])
        if re.fullmatch(CHARACTER, token):
            return ord(_unescaped(token[1:-1]))
        if re.fullmatch(NUMBER, token, re.ASCII):
            return _number(token.lower())
    fix = "use only letters, digits and _ in names; put text in double quotes, or in backquotes if it has \\"
    raise BadValueError(f"unexpected `{token}` in a template", fix)


def string(token: str) -> str:
    return str(constant(token))


def _number(text: str) -> int | float:
    if "x" in text:
        return float.fromhex(text) if "p" in text else int(text, 16)
    if "." in text or "e" in text:
        return float(text)
    return int(text, 8 if re.match(r"[-+]?0[\d_]", text) else 0)


def _unescaped(text: str) -> str:
    def meaning(match: re.Match[bytes]) -> bytes:
        octal, hexadecimal, short, long, letter = match.groups()
        if short or long:
            return chr(int(short or long, 16)).encode()
        return bytes([int(octal, 8) if octal else int(hexadecimal, 16) if hexadecimal else _LETTERS[letter[0]]])

    return _ESCAPE.sub(meaning, text.encode()).decode(errors="replace")
