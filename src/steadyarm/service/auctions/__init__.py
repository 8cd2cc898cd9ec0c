"""Stored auctions and their endpoints."""

from steadyarm.service.auctions.routes import add_admin_routes, add_traffic_routes
from steadyarm.service.auctions.stored import StoredAuction

__all__ = ["StoredAuction", "add_admin_routes", "add_traffic_routes"]
