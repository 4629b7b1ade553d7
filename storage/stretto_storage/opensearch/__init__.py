"""The search index on OpenSearch, through calls that Elasticsearch also has."""

from stretto_storage.opensearch.connection import OpenSearchSettings
from stretto_storage.opensearch.index import OpenSearchIndex, open_opensearch

__all__ = ["OpenSearchIndex", "OpenSearchSettings", "open_opensearch"]
