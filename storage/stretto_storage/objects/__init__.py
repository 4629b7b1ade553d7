"""Objects in a folder, or on S3. Import `s3` only to use it: obstore is a cluster's driver."""

from stretto_storage.objects.folder import FolderObjects
from stretto_storage.objects.settings import S3Settings

__all__ = ["FolderObjects", "S3Settings"]
