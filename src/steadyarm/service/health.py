import asyncio

from steadyarm.live.stored import Store
from steadyarm.service.batching import run_in_thread
from steadyarm.service.endpoint import Endpoint


def create_endpoint(store: Store) -> Endpoint:
    probe: asyncio.Future[None] | None = None

    async def check_health() -> dict[str, str]:
        """Whether the database can commit a write. This needs no token."""
        nonlocal probe
        # Concurrent requests share a probe, so that anonymous clients cannot starve traffic.
        if probe is None or probe.done():
            probe = run_in_thread(store.database.check)
        await asyncio.shield(probe)
        return {"status": "ok"}

    return Endpoint("/health", check_health, dict[str, str], "GET", is_public=True)
