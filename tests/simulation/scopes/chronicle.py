"""When each of a run's rows was opened and sealed, as the committed log has it.

A moment is one run's writes in one entry. A turn lasts from a start or a retry to the next end.
"""

from bisect import bisect_right
from dataclasses import dataclass

from simulation.scopes.outline import entries, ref_of

_WORK = (
    "SIMPLE",
    "DYNAMIC",
    "HUMAN",
    "EVENT",
    "SUB_WORKFLOW",
    "START_WORKFLOW",
    "FORK_JOIN_DYNAMIC",
)


@dataclass
class Life:
    """Of one attempt."""

    task: object
    # A child of a fan-out has its fork's.
    node: dict
    # The owner and the part of each scope around it.
    around: tuple
    born: int
    # Each time that it was opened, with None, or sealed, with the outcome.
    events: list
    sealed: object
    # When an upgrade set it aside, if one did.
    set_aside_at: int | None

    @property
    def key(self):
        return ref_of(self.node), self.task.place.rounds, self.task.place.child

    @property
    def last(self):
        return self.events[-1][0]

    def is_open_after(self, moment):
        so_far = [outcome for at, outcome in self.events if at <= moment]
        return bool(so_far) and so_far[-1] is None

    def number_in(self, ref, rounds):
        """Its round, item, pass or branch in the scope at that place, if it is inside."""
        depth, ours = len(rounds), self.task.place.rounds
        is_inside = len(ours) > depth and ours[:depth] == rounds
        return ours[depth] if is_inside and ref_of(self.around[depth][0]) == ref else None

    def __str__(self):
        return f"{self.task.ref} ({self.task.key})"


class Chronicle:
    def __init__(self, history, run, versions):
        """Since the last restart."""
        self.versions = versions
        self.records = history.changes(run, "record")
        self.run = self.records[-1][1]
        places = {
            ref_of(node): (node, around)
            for definition in versions.values()
            for node, around in entries(definition["tasks"])
        }
        self.lives, refs = [], {}
        for key in history.keys(run, "tasks"):
            born, task = history.changes(run, "tasks", key)[0]
            if task.seq > self.run.superseded_through:
                events, seals = [(born, None)], history.changes(run, "seals", key)
                for moment, seal in seals:
                    # A retry or an upgrade also amends seals, which keep their time.
                    if _time_of(seal) != _time_of(events[-1][1]):
                        events.append((moment, seal))
                place = places[refs.setdefault(task.place.node, task.ref)]
                sealed = seals[-1][1] if seals else None
                aside = next((at for at, seal in seals if seal and seal.superseded), None)
                self.lives.append(Life(task, *place, born, events, sealed, aside))
        self.lives.sort(key=lambda life: life.task.seq)

    def __iter__(self):
        """Lines for a trace."""
        for moment, run in self.records:
            ending = "stopping" if run.stopping else run.status
            yield f"at {moment}: v{run.version}, turn {run.reopen_count}, {ending} {run.reason}"
        for life in self.lives:
            events = (f"{seal.status if seal else 'open'}@{at}" for at, seal in life.events)
            marks = (
                mark for mark in ("retried", "superseded") if getattr(life.sealed, mark, False)
            )
            yield " ".join([str(life), *events, *marks])

    def record_at(self, moment):
        return self.records[max(bisect_right(self.records, moment, key=lambda r: r[0]) - 1, 0)][1]

    def turn_at(self, moment):
        return self.record_at(moment).reopen_count

    def version_at(self, moment):
        """The step that changes it is the last under the older one."""
        return self.record_at(moment - 1).version

    def inside(self, ref, rounds):
        """The attempts in each round, item, pass or branch of the scope at that place."""
        found = {}
        for life in self.lives:
            if number := life.number_in(ref, rounds):
                found.setdefault(number, []).append(life)
        return dict(sorted(found.items()))

    def held_by(self, owner):
        """As `inside`, for one scope. An upgrade can replace it with another in its place."""
        firsts = [
            life.task.seq for life in self.lives if life.key == owner.key and not life.task.attempt
        ]
        ours = bisect_right(firsts, owner.task.seq)
        found = {
            number: [life for life in lives if bisect_right(firsts, life.task.seq) == ours]
            for number, lives in self.inside(*owner.key[:2]).items()
        }
        return {number: lives for number, lives in found.items() if lives}


def _time_of(seal):
    return seal and seal.ended_at


def last_moment(lives):
    return max(life.last for life in lives)


def does_work(lives):
    """Whether any is a task for someone outside the engine, who may undo things."""
    return any(life.node.get("type", "SIMPLE") in _WORK for life in lives)
