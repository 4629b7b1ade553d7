"""Random workflows whose outcome does not depend on timing.

To add an operator, give `_Author.shapes` a method for it, and teach it to the oracle.
"""

from dataclasses import dataclass

from simulation.oracle import ENDLESS_RETRIES
from simulation.plans import LATER, STREAMED, Act
from support.flows import fan_out, flow, fork, join, simple, with_rules

_DEEPEST = 2
_SHORT_SECONDS, _LONG_SECONDS = 2, 3_600
# In bytes: inline, spilled, and spilled into two chunks.
_BULKS = {0: 60, 9_000: 8, 600_000: 0.3}

# Registered in every namespace, for tasks that embed no definition.
TASK_DEFINITIONS = ({"name": STREAMED, "retryCount": ENDLESS_RETRIES, "retryDelaySeconds": 0},)


@dataclass
class Workflow:
    definition: dict
    input: dict
    task_definitions = TASK_DEFINITIONS


def random_workflow(random, name, task_types, *, large=False):
    """A large one has a fan-out that takes several steps."""
    author = _Author(random, task_types)
    tasks, known = [], []
    if large:
        tasks, known = author.large_fan_out(known)
    more, known = author.sequence(known, random.randint(1, 4), depth=0)
    definition = flow(*tasks, *more, name=name)
    if author.has_loose_branch or "type" in more[-1] or random.random() < 0.5:
        some = random.sample(author.refs, min(3, len(author.refs)))
        definition["outputParameters"] = {ref: f"${{{ref}.output}}" for ref in [*some, known[-1]]}
    if seconds := 4 if author.needs_deadline else random.choice([0, 0, 0, _LONG_SECONDS]):
        definition |= {"timeoutSeconds": seconds, "timeoutPolicy": "TIME_OUT_WF"}
    return Workflow(definition, author.input)


def one_task_workflow():
    task = simple("only", {"plan": [Act.COMPLETE]}, name=STREAMED)
    return Workflow(flow(task, name="one_task"), {})


class _Author:
    """Each shape takes the refs that have surely ended before it, and gives nodes and more refs."""

    def __init__(self, random, task_types):
        self.input = {"salt": random.getrandbits(32)}
        self.refs = []
        self.has_loose_branch = self.needs_deadline = False
        self.shapes = {self.simple: 6, self.fork: 2, self.dynamic_fork: 2}
        self._random = random
        self._task_types = task_types
        self._failure_rate = random.choice([0, 0, 0.1, 0.3])

    def sequence(self, known, length, depth):
        nodes = []
        for _ in range(length):
            shape = self._pick(self.shapes) if depth < _DEEPEST else self.simple
            more, known = shape(known, depth)
            nodes += more
        return nodes, known

    def simple(self, known, depth):
        node, data = self._task(self._ref("task"), known)
        node["inputParameters"] |= data
        return [node], [*known, node["taskReferenceName"]]

    def fork(self, known, depth):
        random = self._random
        branches = [
            self.sequence(known, random.randint(1, 2), depth + 1)
            for _ in range(random.randint(1, 3))
        ]
        joined = branches
        if len(branches) > 1 and random.random() < 0.2:
            joined, self.has_loose_branch = branches[1:], True
        ending = join(self._ref("join"), *(refs[-1] for _, refs in joined))
        nodes = [fork(f"fork_{len(self.refs)}", *(nodes for nodes, _ in branches)), ending]
        return nodes, [*known, *(refs[-1] for _, refs in joined), ending["taskReferenceName"]]

    def dynamic_fork(self, known, depth):
        """Each child is a node of its own, with data laid over its inputs."""
        name = f"fan_{len(self.refs)}"
        tasks = [self._task(f"{name}_{n}", []) for n in range(self._random.randint(0, 4))]
        self.input[name] = {
            "nodes": [node | {"inputParameters": {}} for node, _ in tasks],
            "data": {node["taskReferenceName"]: data for node, data in tasks},
        }
        inputs = {part: f"${{workflow.input.{name}.{part}}}" for part in ("nodes", "data")}
        node = simple(name, inputs, type="FORK_JOIN_DYNAMIC", dynamicForkTasksParam="nodes")
        return self._joined(node | {"dynamicForkTasksInputParamName": "data"}, known)

    def large_fan_out(self, known):
        """Of one task. Conductor names such children differently after any other dynamic fork."""
        random = self._random
        # Past a step's rows, a step's bytes, and what a header holds inline.
        count, size = random.choice([(520, 0), (30, 40_000), (45, 7_000)])
        plans = {
            (Act.COMPLETE,): 50,
            (Act.FAIL, Act.COMPLETE): 2,
            (Act.REFUSE,): self._failure_rate,
        }
        self.input["items"] = [
            {"plan": list(self._pick(plans)), "load": "x" * size} for _ in range(count)
        ]
        return self._joined(fan_out("wide", STREAMED, optional=random.random() < 0.5), known)

    def _joined(self, node, known):
        ref = self._ref("join")
        return [node, join(ref)], [*known, ref]

    def _task(self, ref, known):
        """A node whose inputs are wired to earlier tasks, and the plan for its workers."""
        random = self._random
        task_type = LATER if random.random() < 0.04 else random.choice(self._task_types)
        wired = {"salt": "${workflow.input.salt}"}
        if known:
            source = random.choice(known)
            wired["from"] = f"${{{source}.output{random.choice(['', '.value'])}}}"
        plan = random.choices([Act.FAIL, Act.GO_SILENT], [3, 1], k=random.choice([0, 0, 0, 1, 2]))
        rules = {"retryCount": ENDLESS_RETRIES, "retryDelaySeconds": random.choice([0, 1])}
        fields = {"startDelay": 1} if random.random() < 0.05 else {}
        if random.random() < self._failure_rate:
            plan = self._doomed(plan, rules)
            fields |= random.choice([{}, {"optional": True}, {"permissive": True}])
        else:
            plan.append(self._pick({Act.COMPLETE: 20, Act.HAND_BACK: 4, Act.LINGER: 1}))
        # A short timer also wakes a run whose signal is lost, so most tasks do without.
        needs_timer = task_type not in (STREAMED, LATER) or Act.GO_SILENT in plan
        short = needs_timer or random.random() < 0.2
        rules.setdefault("responseTimeoutSeconds", _SHORT_SECONDS if short else _LONG_SECONDS)
        node = with_rules(simple(ref, wired, name=task_type, **fields), **rules)
        return node, {"ref": ref, "plan": plan, "bulk": self._pick(_BULKS)}

    def _doomed(self, plan, rules):
        match self._pick({"refused": 3, "failing": 3, "silent": 2, "overdue": 1, "hanging": 1}):
            case "refused":
                return [*plan, Act.REFUSE]
            case "failing":
                rules["retryCount"] = self._random.randint(0, 2)
                return [Act.FAIL]
            case "silent":
                rules["retryCount"] = self._random.randint(0, 1)
            case "overdue":
                rules |= {"timeoutSeconds": _SHORT_SECONDS, "timeoutPolicy": "TIME_OUT_WF"}
                rules["responseTimeoutSeconds"] = 0
            case "hanging":
                self.needs_deadline = True
        return [Act.GO_SILENT]

    def _ref(self, kind):
        self.refs.append(ref := f"{kind}_{len(self.refs)}")
        return ref

    def _pick(self, weights):
        return self._random.choices(list(weights), list(weights.values()))[0]
