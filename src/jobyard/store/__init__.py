"""What is kept on disk: one SQLite database, and pack files for large output."""
