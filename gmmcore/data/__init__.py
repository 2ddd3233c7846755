"""Users' data, checked once and handed to the kernels block by block."""

from gmmcore.data.rows import Rows, Source
from gmmcore.data.validation import as_source

__all__ = ["Rows", "Source", "as_source"]
