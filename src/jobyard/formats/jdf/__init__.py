"""OurGrid's job description files."""

from jobyard.formats.jdf.tasks import read

__all__ = ["read"]
