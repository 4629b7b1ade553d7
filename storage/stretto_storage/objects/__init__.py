"""Objects in a folder or on S3, through obstore."""

from stretto_storage.objects.folder import FolderObjects
from stretto_storage.objects.s3 import S3Objects, S3Settings

__all__ = ["FolderObjects", "S3Objects", "S3Settings"]
