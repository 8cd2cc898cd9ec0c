"""Policies from other libraries, which run as plain Python against a compiled environment.

- `policy` is the public class, and its name in specs.
- `adapters` gives river's, MABWiser's and hand-written bandits one interface.
- `isolation` keeps runs independent, whatever the factory does with its seed.
- `driver` executes the runs, and `speed` estimates their cost.
"""
