"""Submit a job, poll it until it ends, then publish or flag it.

stretto run examples/typed/encode.py --input '{"source": "metropolis.mov"}'
"""

from collections import Counter
from typing import Literal, TypedDict

from stretto import sleep, task, workflow


class Status(TypedDict):
    state: Literal["running", "done", "failed"]
    quality: float


_polls = Counter[str]()


@task
def submit_job(source: str) -> str:
    return f"job-{source}"


@task
def poll_job(job_id: str) -> Status:
    """Stands for an encoder whose jobs end on the second poll."""
    _polls[job_id] += 1
    if _polls[job_id] % 2:
        return {"state": "running", "quality": 0}
    return {"state": "done", "quality": 0.4 if "damaged" in job_id else 0.97}


@task
def publish(job_id: str) -> str:
    return f"published {job_id}"


@task
def flag(job_id: str, reason: str) -> str:
    return f"flagged {job_id}: {reason}"


@workflow
def encode(source: str, poll_seconds: int = 1) -> str:
    job_id = submit_job(source)
    while True:
        status = poll_job(job_id)
        if status["state"] != "running":
            break
        sleep(poll_seconds)
    if status["state"] == "done" and status["quality"] >= 0.9:
        return publish(job_id)
    return flag(job_id, f"{status['state']} with quality {status['quality']}")
