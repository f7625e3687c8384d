"""The file that `--plot` writes."""

import warnings
from io import BytesIO
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def picture_of(figure: "Figure", file_format: str) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A label may have a letter that the font lacks.
        figure.savefig(file := BytesIO(), format=file_format)
    return file.getvalue()
