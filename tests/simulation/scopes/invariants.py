"""What must hold of the order of a run's rows, whatever it came to."""

from collections import Counter, defaultdict
from math import inf

from simulation.oracle import SUCCESSFUL
from simulation.scopes.chronicle import does_work, last_moment
from simulation.scopes.outline import BODY, FINALLY, SCOPES, entries, is_clean_up, ref_of, tolerance

_RUN = ("", ())


def violations(chronicle, was_terminated):
    """`was_terminated` takes a moment."""
    nodes = entries(chronicle.versions[1]["tasks"])
    cleans_up = any(is_clean_up(*each) for _, around in nodes for each in around)

    def ends_at_once(moment):
        is_ending = chronicle.record_at(moment).stopping
        return was_terminated(moment) or (is_ending and not cleans_up)

    yield from _work_is_done_once(chronicle)
    yield from _nothing_begins_after_a_stop(chronicle)
    for life in chronicle.lives:
        kind = life.node.get("type")
        if kind in SCOPES:
            inside = chronicle.held_by(life)
            yield from _ends_after_its_tasks(life, inside, ends_at_once)
            if kind == "FOR_EACH":
                yield from _keeps_its_window(chronicle, life, inside)
            if kind == "TRY":
                yield from _has_one_pass_at_a_time(life, inside)
                yield from _cleans_up_once(chronicle, life, was_terminated)


def passes_of(chronicle, attempt):
    """The rows of each pass that belongs to one attempt of a TRY, in order."""
    later = (each.task.seq for each in chronicle.lives if each.key == attempt.key)
    end = min((seq for seq in later if seq > attempt.task.seq), default=inf)
    inside = chronicle.held_by(attempt)
    return {n: lives for n, lives in inside.items() if attempt.task.seq < lives[0].task.seq < end}


def part_of(attempt, lives):
    return lives[0].around[len(attempt.around)][1]


def _work_is_done_once(chronicle):
    done = Counter(
        life.key
        for life in chronicle.lives
        if life.task.kind in ("WORKER", "WAIT", "CHILD") and life.sealed.status == "COMPLETED"
    )
    yield from (f"repeated the finished work {key}" for key, times in done.items() if times > 1)


def _ends_after_its_tasks(owner, inside, ends_at_once):
    for moment, outcome in owner.events:
        if outcome and not (outcome.retried or outcome.superseded or ends_at_once(moment)):
            for life in (life for lives in inside.values() for life in lives):
                if life.is_open_after(moment):
                    yield f"ended {owner} while {life} was open inside it"


def _has_one_pass_at_a_time(attempt, inside):
    """Together with the rule above, this makes clean-up go from the innermost scope outwards."""
    for number, lives in inside.items():
        for other in (life for n, others in inside.items() if n != number for life in others):
            for life in lives:
                if other.task.seq < life.task.seq and other.is_open_after(life.born):
                    yield f"began {life} while {other} was open in another part of {attempt}"


def _cleans_up_once(chronicle, attempt, was_terminated):
    """A clean-up that gave nobody a task has undone nothing, and may be repeated after a retry."""
    passes = list(passes_of(chronicle, attempt).values())
    finals = [lives for lives in passes if part_of(attempt, lives) == FINALLY]
    turns = Counter(chronicle.turn_at(lives[0].born) for lives in finals)
    if any(map(does_work, finals[:-1])) or max(turns.values(), default=0) > 1:
        yield f"cleaned up twice after {attempt}"
    bodies = [lives for lives in passes if part_of(attempt, lives) == BODY]
    for lives in passes:
        if bodies and lives is not bodies[0] and does_work(lives):
            undone = min(life.born for life in lives if does_work([life]))
            if last_moment(bodies[0]) > undone:
                yield f"went on in the body of {attempt} after {lives[0]} had undone it"
    is_owed = attempt.node["finallyTasks"] and not attempt.sealed.retried
    is_done = finals and last_moment(finals[-1]) == max(map(last_moment, passes))
    if is_owed and not (is_done or was_terminated(attempt.last) or attempt.sealed.superseded):
        yield f"never cleaned up after {attempt}"


def _keeps_its_window(chronicle, owner, inside):
    spans = defaultdict(list)
    for number, lives in inside.items():
        for moment, _ in (event for life in lives for event in life.events):
            spans[chronicle.turn_at(moment), number].append(moment)
    for moment in sorted({min(each) for each in spans.values()}):
        count = sum(min(each) <= moment < max(each) for each in spans.values())
        if count > owner.node.get("maxConcurrency", inf):
            yield f"had {count} items of {owner} open at once"


def _nothing_begins_after_a_stop(chronicle):
    stops = {}
    for scope, when, cause in _stops(chronicle):
        key = scope, chronicle.turn_at(when[0])
        stops[key] = min(stops.get(key, (when, cause)), (when, cause))
    for life in chronicle.lives:
        for scope in _stoppable(life):
            when, cause = stops.get((scope, chronicle.turn_at(life.born)), ((inf,), ""))
            if when < (life.born, life.task.seq):
                yield f"began {life} after {cause}"


def _stops(chronicle):
    """Each scope that must have stopped, and the moment and row after which that is certain."""
    for moment, record in chronicle.records:
        if record.stopping:
            yield _RUN, (moment, inf), "the run had begun to end"
    failed_items = defaultdict(set)
    for life in chronicle.lives:
        for moment, outcome in life.events:
            # After an upgrade, an older row counts only when the run has come to it again.
            if not outcome or chronicle.version_at(life.born) != chronicle.version_at(moment + 1):
                continue
            is_instant = life.task.kind == "STEP" and moment == life.born
            when = moment, life.task.seq if is_instant else inf
            if outcome.status in SUCCESSFUL:
                yield from _lost_branches(chronicle, life, when)
            elif not (outcome.retried or outcome.superseded or life.task.policy.permissive):
                yield (scope := _nearest_guard(life)), when, f"{life} was {outcome.status}"
                failed_items[scope[0], scope[1][:-1], chronicle.turn_at(moment)].add(scope[1][-1:])
    for owner in (life for life in chronicle.lives if life.node.get("type") == "FOR_EACH"):
        ref, rounds, _ = owner.key
        inside = chronicle.inside(ref, rounds)
        for turn in range(chronicle.run.reopen_count + 1):
            ends = sorted(
                max(
                    at
                    for each in inside[n]
                    for at, _ in each.events
                    if chronicle.turn_at(at) == turn
                )
                for [n] in failed_items[ref, rounds, turn]
            )
            for moment in ends[tolerance(owner.node) :][:1]:
                yield (ref, rounds), (moment, inf), f"too many items of {owner} had failed"


def _lost_branches(chronicle, life, when):
    owner, branch = life.around[-1] if life.around else ({}, None)
    if owner.get("type") != "RACE" or "decisionCases" in life.node:
        return
    if chronicle.run.versions or ref_of(owner["forkTasks"][branch][-1]) != life.task.ref:
        return
    rounds = life.task.place.rounds[:-1]
    others = chronicle.inside(ref_of(owner), rounds)[branch + 1]
    if last_moment(others) <= when[0] and not any("forkTasks" in each.node for each in others):
        yield (ref_of(owner), rounds), when, f"{life} had decided the race"


def _nearest_guard(life):
    for depth, (owner, _) in reversed(list(enumerate(life.around))):
        if owner["type"] != "DO_WHILE":
            return ref_of(owner), life.task.place.rounds[: depth + 1]
    return _RUN


def _stoppable(life):
    """The scopes whose stop applies to it: each part, and then its owner as a whole."""
    rounds = life.task.place.rounds
    for depth, (owner, part) in reversed(list(enumerate(life.around))):
        yield ref_of(owner), rounds[: depth + 1]
        if is_clean_up(owner, part):
            return
        yield ref_of(owner), rounds[:depth]
    yield _RUN
