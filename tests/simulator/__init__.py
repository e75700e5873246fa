"""The real core, store, agent and outbox, on a fake clock and network. A seed replays a run exactly.

`world` is what tests drive, and `chaos` drives it at random. `server`, `worker` and `launcher` stand in for the
processes of those names. `witness` holds the promises against what really ran, and `audit` holds the core against
itself and its store.
"""
