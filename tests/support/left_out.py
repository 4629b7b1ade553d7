"""Leaves tests out for want of a service, and says in a few lines which and how to get it."""

import os

import pytest

from local_services import missing_prerequisites


def leave_out(remedy):
    """CI leaves nothing out."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(remedy)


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
