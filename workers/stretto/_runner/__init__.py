"""`stretto runner`: a worker for CONTAINER and FUNCTION tasks."""
