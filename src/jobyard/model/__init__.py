"""Plain data that every other folder shares."""
