"""Tasks that are fed to one long-lived process: as lines, or as Python calls."""
