"""The real engine on simulated time, Cassandra and Redis. A seed decides everything.

    PYTHONPATH=tests python -m simulation --seeds 0:1000
    PYTHONPATH=tests python -m simulation --seed 7 --trace

`scenario` is one seed from start to end, and the place to begin reading.
"""
