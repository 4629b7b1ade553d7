"""A cluster with S3, and a look at the objects of either kind of server."""

import os
import signal
from contextlib import contextmanager

from stretto_storage.objects import FolderObjects, S3Settings
from stretto_storage.objects.s3 import S3Objects
from support.services import unique


def s3_settings(server, **changes):
    return S3Settings(**server.settings | {"prefix": unique("test")} | changes)


def objects_of(config, tmp_path):
    """Where the `backends` fixture keeps them."""
    return S3Objects(config.s3) if config else FolderObjects(tmp_path / "data" / "objects")


def blobs_of(objects, run):
    """The content of each, by path."""
    listed = [each.path for each in objects.under("blobs") if f"/{run.id}/" in each.path]
    return {path: objects.get(path) for path in listed}


@contextmanager
def frozen(server):
    os.kill(server.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)
