"""A job's attempts in the formats of other systems."""

from jobyard.formats.export.invocations import kickstart
from jobyard.formats.export.wfcommons import wfformat

__all__ = ["kickstart", "wfformat"]
