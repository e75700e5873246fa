"""Submits, lists and cancels jobs on other schedulers, through their own commands. It decides nothing."""
