"""A runner in the test's own process, from the text of its configuration."""

from stretto._runner.serving import running
from stretto._runner.settings import read_settings
from support.flows import flow, typed


def runner(stage, folder, text):
    (file := folder / "runner.toml").write_text(text)
    return running(stage.client, read_settings(file))


async def start_managed(stage, task_type, **inputs):
    """The inputs arrive as data, so registration does not judge them and `${` stays as it is."""
    wiring = {name: f"${{workflow.input.{name}}}" for name in inputs}
    return await stage.client.start(flow(typed(task_type, "t", wiring)), inputs)
