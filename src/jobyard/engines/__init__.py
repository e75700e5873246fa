"""Submits, lists and cancels workers on another scheduler. Decides nothing."""
