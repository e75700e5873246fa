"""The `jobyard` command. It presents, and decides nothing."""
