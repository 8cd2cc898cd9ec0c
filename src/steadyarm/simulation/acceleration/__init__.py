"""Optional optimizations, looked up by the class of a built-in policy or attack.

Each preserves the distribution of results. None applies to a subclass that defines a method,
because it would bypass that method.

- `lanes` chooses how many runs execute at once in vector lanes.
- `fast_forward` skips `choose` and `learn` while the choice cannot change.
- `summed_feedback` updates a policy with each arm's sum of rewards over an interval.
- `attack_skipping` and `prepaid_visits` skip calls to an attack whose result is known.
- `padded_ridge` lays out the models of a linear policy for vector instructions.
"""
