"""The real core, store, agent and outbox, on a fake clock and network. A seed replays a run exactly.

`world` is what tests drive, and `chaos` drives it at random. `server`, `worker`, `launcher` and `files` stand in for
the things of those names. `witness` holds the promises against what really ran, `lineage` does so for dependencies,
and `audit` holds the core against itself and its store.
"""
