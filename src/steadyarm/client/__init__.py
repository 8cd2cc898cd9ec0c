"""Clients of the HTTP service, for application servers. Only a context makes them load NumPy."""

from steadyarm.client.experiment import Client

__all__ = ["Client"]
