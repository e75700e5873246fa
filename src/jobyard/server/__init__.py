"""Feeds the core, commits its changes, carries out its effects and answers queries."""
