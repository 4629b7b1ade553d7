"""Says in a few lines which tests were left out for want of a service, and how to get it."""

import pytest

from local_services import missing_prerequisites


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    remedies = missing_prerequisites() if skipped else []
    for report in skipped:
        if any(remedy in report.longrepr[2] for remedy in remedies):
            # Skips with the same place and reason share a line.
            folder = "/".join(report.location[0].split("/")[:2])
            report.longrepr = (folder, None, "needs a service")
    result = yield
    for remedy in remedies:
        terminalreporter.write_line(remedy, yellow=True)
    return result
