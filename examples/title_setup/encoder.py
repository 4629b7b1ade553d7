"""The pipeline's heavy task, in a worker of its own. ENCODE_SECONDS sets how long it takes."""

import os
import time

from stretto import current_task, task

LADDER = (2160, 1080, 720, 480)


@task
def encode(height: int) -> dict[str, object]:
    attempt = current_task().attempt
    print(f"Encoding, attempt {attempt}", flush=True)
    time.sleep(float(os.environ.get("ENCODE_SECONDS", "0.5")))
    return {"streams": [f"{rung}p.mp4" for rung in LADDER if rung <= height], "attempt": attempt}
