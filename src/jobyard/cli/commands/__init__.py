"""One module per command, or per family of commands. A docstring is its command's --help."""
