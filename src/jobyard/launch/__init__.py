"""Runs one attempt and records it."""
