"""Contexts in a simulation.

- `feed` passes each round's context to a policy, and `adversaries` to an attack.
- `reading` builds contextual arms from a file, and `fitting` is its model of a log.
"""
