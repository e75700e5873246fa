"""Where things live: paths, settings and the owner file."""
