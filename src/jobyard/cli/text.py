"""Moved, for the dashboard to share."""

from jobyard.model.text import *  # noqa: F403
