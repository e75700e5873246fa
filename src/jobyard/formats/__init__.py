"""Turns what users type and save into specs."""
