import logging

from opentelemetry import trace

from stretto import task


@task
def look_up(name: str) -> None:
    with trace.get_tracer("theirs").start_as_current_span("their query"):
        logging.getLogger("theirs").warning("Asking with %s", f"stretto_{'a' * 12}_{'B' * 43}")
    raise ValueError(f"No such person: {name}")
