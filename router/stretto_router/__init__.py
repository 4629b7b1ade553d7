"""One address before many clusters: sends each namespace to its own, within its quotas."""
