"""Pegasus 5 workflows, in YAML."""

from jobyard.formats.pegasus.flattening import read

__all__ = ["read"]
