"""Jobs on a Dask cluster.

- `dispatch` is the client's side: it connects, submits and gathers.
- `worker` is the worker's side: it runs a job, and stops it when it is cancelled.
"""

from steadyarm.core.extras import require_extra
lazy from steadyarm.simulation.cluster.dispatch import connect, run_on_cluster

require_extra("cluster", "A cluster", "distributed")

__all__ = ["connect", "run_on_cluster"]
