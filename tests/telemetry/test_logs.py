import json

from stretto_control_plane.system.kafka_events import log_outcome
from stretto_telemetry.logs import JsonLines


def test_json_logs_name_a_handler_that_failed_and_leave_out_what_it_quoted(caplog):
    log_outcome(
        "The message 7", "Handler 'h', complete_task: failed: No task has the id 'Private'."
    )

    [record] = caplog.records
    message = json.loads(JsonLines("test").format(record))["message"]
    assert "Handler 'h', complete_task" in message and "Private" not in message
    assert "Private" in record.getMessage()
