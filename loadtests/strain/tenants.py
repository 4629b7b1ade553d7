"""The second tenant, as the router's table and the scenario both know it."""

FLOODING = "flooding"
FLOODING_STARTS_PER_SECOND = 20
