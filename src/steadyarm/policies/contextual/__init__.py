"""Policies that choose by context."""
