"""The real core, store, agent and outbox, on a fake clock and network. A seed replays a run exactly.

`world` is what tests drive; `chaos` drives it at random, and `crowd` does so with several users, and pools. `server`,
`worker`, `launcher`, `engine` and `files` stand in for the things of those names. `witness` holds the promises against
what really ran, `lineage` does so for dependencies and `warden` for sharing, and `audit` holds the core against itself
and its store.
"""
