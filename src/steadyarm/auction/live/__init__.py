"""An auction that serves real visitors.

A call crosses `auction` (validation and the lock), `state` (advertisers, growth and billing) and
the compiled `engine`.
"""
