"""What the exporter and the alerter share."""

from importlib.metadata import version

VERSION = version("forewarn")
