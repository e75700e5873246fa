"""Offers a host's resources, and keeps its launchers and their records."""
