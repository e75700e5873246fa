"""Measures Jobyard against its targets and its peers. docs/performance.md has the method."""
