"""The archive as Iceberg tables. Importing `reader` loads neither pyiceberg nor pyarrow."""
