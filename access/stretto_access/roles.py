"""What a token lets its holder do."""

from enum import StrEnum


class Role(StrEnum):
    # Look at workflows, tasks, queues and definitions.
    READ = "read"
    # Take tasks, and report on them.
    WORK = "work"
    # Both of those, and start, steer and register.
    WRITE = "write"
    # All of that, and delete.
    ADMIN = "admin"

    def allows(self, needed: "Role") -> bool:
        return needed in _INCLUDED[self]


_INCLUDED = {
    Role.READ: {Role.READ},
    Role.WORK: {Role.WORK},
    Role.WRITE: {Role.READ, Role.WORK, Role.WRITE},
    Role.ADMIN: set(Role),
}
