"""What a router tells telemetry of its table and its clusters."""

from stretto_router.routes import Routes
from stretto_telemetry.hooks import Sample


async def read_gauges(routes: Routes) -> list[Sample]:
    samples = [Sample("stretto.router.table_refused", int(routes.table_refused), {})]
    for name, cluster in routes.clusters.items():
        healthy = sum(plane.healthy for plane in cluster.planes)
        for state, count in (("healthy", healthy), ("unhealthy", len(cluster.planes) - healthy)):
            labels = {"stretto.cluster": name, "state": state}
            samples.append(Sample("stretto.router.control_planes", count, labels))
    return samples
