"""One Cassandra node's data, and the writes that are still on their way to it."""

import heapq
from itertools import count

# A partition is a table and a name. A version is a timestamp and a value, so the greater wins.
NOTHING = (-1, b"")


class Replica:
    def __init__(self):
        self.partitions = {}
        self.dropped_at = {}
        self._coming = []
        self._order = count()

    def expect(self, when, versions=(), drops=()):
        """(partition, key, version) and (partition, timestamp), which will land together."""
        heapq.heappush(self._coming, (when, next(self._order), versions, drops))

    def catch_up(self, now):
        """Writes land only when someone looks, which spares the loop a timer for each."""
        while self._coming and self._coming[0][0] <= now:
            _, _, versions, drops = heapq.heappop(self._coming)
            for partition, timestamp in drops:
                self._drop(partition, timestamp)
            for partition, key, version in versions:
                if version[0] > self.dropped_at.get(partition, -1):
                    rows = self.partitions.setdefault(partition, {})
                    if version > rows.get(key, NOTHING):
                        rows[key] = version

    def look(self, partition, keys):
        """The versions of those keys, or of all, and when the partition was last dropped."""
        rows = self.partitions.get(partition, {})
        found = dict(rows) if keys is None else {key: rows[key] for key in keys if key in rows}
        return found, self.dropped_at.get(partition, -1)

    def everything(self):
        """In the form that `expect` takes."""
        versions = [(at, *each) for at, rows in self.partitions.items() for each in rows.items()]
        return versions, list(self.dropped_at.items())

    def has(self, partition, key, version):
        """That version, or something that replaces it."""
        stored = self.partitions.get(partition, {}).get(key, NOTHING)
        return stored >= version or self.dropped_at.get(partition, -1) >= version[0]

    def _drop(self, partition, timestamp):
        self.dropped_at[partition] = max(timestamp, self.dropped_at.get(partition, -1))
        rows = self.partitions.pop(partition, {})
        if kept := {key: version for key, version in rows.items() if version[0] > timestamp}:
            self.partitions[partition] = kept


def merge(first, second):
    """Two replicas' answers, as their coordinator reconciles them."""
    (ours, our_drop), (theirs, their_drop) = first, second
    dropped_at = max(our_drop, their_drop)
    newest = {key: max(ours.get(key, NOTHING), theirs.get(key, NOTHING)) for key in ours | theirs}
    return {key: each for key, each in newest.items() if each[0] > dropped_at}, dropped_at
