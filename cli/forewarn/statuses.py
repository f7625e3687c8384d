"""Exit statuses, besides 0."""

CHECK_FAILED = 1
BAD_INPUT = 2
