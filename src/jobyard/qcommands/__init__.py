"""Grid Engine's commands, as translations to and from Jobyard's specs and queries."""
