"""Moved, for the dashboard to share."""

from jobyard.model.phrases import *  # noqa: F403
