"""What a definition cannot express is refused at import, with its line and a way out."""

from textwrap import indent

import pytest

from stretto import CompileError, workflow

AROUND = """
from pydantic import field_validator

@task
def untyped(): ...

@task
def tune(optional: bool) -> int: ...

@dataclass
class Order:
    price: Decimal
    placed: datetime
    key: str = field(default_factory=lambda: str(uuid4()))

    @property
    def total(self): ...

@dataclass
class Tidied:
    n: int

    def __post_init__(self): ...

class Vetted(BaseModel):
    n: int
    _positive = field_validator("n")(lambda n: abs(n))

@workflow
def child() -> None: ...

urgent = child.with_options(priority=9)

@workflow
def flow(n: int, xs: list[int], box: Box, order: Order) -> None:
"""
# The line at fault ends in `#`.
BODIES = {
    "with open('f'): #\n    pass": "inside a @task",
    "import os #": "top of the file",
    "global CALLS #": "Pass the value as an argument",
    "print(n) #": "cannot call `print`. Make it a @task",
    "mix(\n    1,\n    uuid4(), #\n)": "cannot call `uuid4`",
    "time.sleep(1) #": "Use `sleep` from stretto",
    "later(n) #": "`later` is not defined yet",
    "xs.append(n) #": "items = [*items, item]",
    "xs += [n] #": "items = [*items, item]",
    "box.size = 1 #": "Assign a new value",
    "mix(*xs) #": "each argument by itself",
    "mix(c=1) #": "does not fit mix(a: int",
    "mix(n ** 2) #": "only with + - * / // and %",
    "mix(time) #": "not data that JSON can hold",
    "mix(box.sise) #": "Use one of size, label, parts, spare",
    "mix(order.total) #": "read it in a @task",
    "mix(untyped()) #": "Annotate it with one type",
    "if order.price > 0: #\n    pass": "cannot order a value of type Decimal",
    "if order.price: #\n    pass": "whether a Decimal is true",
    "if order.placed == order.placed: #\n    pass": "cannot compare a value of type datetime",
    "if box is box: #\n    pass": "Write `==`",
    "if 0 < n < mix(n): #\n    pass": "a < b and b < task()",
    "if n:\n    m = 1\nmix(m) #": "`m` may not be set here",
    "for m in xs:\n    pass\nmix(m) #": "`m` may not be set here",
    "for m in xs: #\n    pass\nelse:\n    pass": "Set a flag",
    "[mix(m) for m in xs] #": "parallel_map(task, items)",
    "f'{n:03}' #": "Format the rest in a @task",
    "f'{box}' #": "cannot print a value of type Box",
    "Order(order.price, order.placed) #": "Pass `key` to Order",
    "try:\n    mix(n)\nexcept ValueError: #\n    pass": "except Exception as error",
    "try: #\n    mix(n)\nfinally:\n    mix(n)": "ends with `raise`",
    "raise ValueError(1, 2) #": "one message",
    "match n:\n    case int(): #\n        pass": "Match on a field",
    "a = fork(lambda: mix(n)) #": "all_of(fork(...), fork(...))",
    "all_of(fork(lambda m: mix(m))) #": "fork(lambda: ...)",
    "def add(m): #\n    pass": "no parameters",
    "parallel_map(lambda m: mix(mix(m)), xs) #": "a @workflow of their own",
    "parallel_map(lambda m: tune(m > 0), xs) #": "Rename the parameter",
    "sleep(0.5) #": "whole seconds",
    "wait_for_signal('go')\nwait_for_signal('go') #": "another name",
    "wait_for_signal('go', int) #": "Name a dataclass",
    "sleep(timedelta(day=1)) #": "Change the timedelta's arguments",
    "f'{sum([n / 2])}' #": "multiply by `1.0`",
    "n in {1: 'a', 'b': 'c'} #": "Use str or int keys",
    "Tidied(n) #": "Build it in a @task",
    "Vetted(n=n) #": "Build it in a @task",
    "Tag(True) #": "fields of Tag by name",
    "urgent() #": "Call child itself",
    "yield n #": "Move it into a @task",
}
WHOLE = {
    "@workflow #\nasync def flow() -> None: ...": "awaited(task(...))",
    "@workflow\ndef flow(n) -> None: ... #": "Annotate `n`",
    "@workflow\ndef flow(n: int): ... #": "Annotate `return`",
    "@workflow\ndef flow(*n: int) -> None: ... #": "Take a list",
    "@workflow\ndef flow(n: Box | Pair) -> None: ... #": "Change its annotations",
    "@workflow(settings={'tasks': []})\ndef flow() -> None: ... #": "Remove it from `settings`",
    "@workflow(settings={'timeoutSecond': 1})\ndef flow() -> None: ... #": "'timeoutSeconds'?",
    "@workflow(settings={'rateLimitConfig': {'polcy': 1}})\ndef flow() -> None: ... #": "'policy'?",
    "@workflow(version=-1)\ndef flow() -> None: ... #": "version",
    "@workflow\ndef flow() -> None: #\n    try:\n"
    + "        mix(1)\n" * 40
    + "    except Exception:\n        pass": "a @workflow of its own",
}
CASES = {AROUND + indent(body, "    "): advice for body, advice in BODIES.items()} | WHOLE


@pytest.mark.parametrize(("source", "advice"), CASES.items(), ids=CASES.values())
def test_a_refusal_names_the_file_the_line_and_what_to_write(load, tmp_path, source, advice):
    with pytest.raises(CompileError) as refused:
        load(source)
    path = tmp_path / "flow.py"
    lines = path.read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith("#")]
    message, quoted = str(refused.value).splitlines()
    assert message.startswith(f"{path}:{number}: ")
    assert advice in message
    assert quoted.strip() == lines[number - 1].strip()


def test_a_function_without_source_is_refused():
    names = {}
    exec("def flow() -> None: ...", names)
    with pytest.raises(CompileError, match=r"in a \.py file"):
        workflow(names["flow"])
