"""Persistence for agents, experiments, auctions and sweeps.

- Files: `archive` is the container, `atomic` writes it, and `migrations` converts older formats.
  `ring` is the buffer that holds pending decisions and saves them in order.
- Databases, which need the "serve" extra: `schema` declares the tables, and `upgrade` applies
  `revisions`. `backends` selects a `database`: `sqlite`, with `sqlite_purge`, or `postgresql`.
  `logs`, `history` and `snapshots` access one table each, and `backup` copies them all.
- Replication: `replica` keeps a state in step with a log of `event` rows, `maintenance` writes its
  snapshots and compacts the log, and `deadlocks` guards its lock.
"""
