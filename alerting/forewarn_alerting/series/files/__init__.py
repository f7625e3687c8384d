"""Series files: CSV in long or wide form, however it was saved."""

from forewarn_alerting.series.files.reader import Track, read_series

__all__ = ["Track", "read_series"]
