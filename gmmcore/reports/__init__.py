"""Tables that explain clusterings."""

from gmmcore.reports.comparison import compare
from gmmcore.reports.profiles import profile

__all__ = ["compare", "profile"]
