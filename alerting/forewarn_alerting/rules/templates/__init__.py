"""Go templates, as Prometheus uses them in labels and annotations."""

from forewarn_alerting.rules.templates.run import Context, External, UnansweredQueryError
from forewarn_alerting.rules.templates.template import Template

__all__ = ["Context", "External", "Template", "UnansweredQueryError"]
