"""Checks data against a JSON Schema. Its patterns and references can run as long as any script."""

import json
from itertools import islice
from typing import NoReturn

import jsonschema_rs

from stretto_sandbox.scripts import Script, ScriptFailed

_MOST_PROBLEMS = 5


def parse(source: str) -> None:
    _compile(source)


def run(script: Script) -> bytes:
    """The list of problems. They name places and never values, which may be masked."""
    errors = islice(_compile(script.source).iter_errors(json.loads(script.data)), _MOST_PROBLEMS)
    return json.dumps(
        [f"{'.'.join(map(str, each.instance_path)) or 'it'}: {each.message}" for each in errors]
    ).encode()


def _compile(source: str) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(json.loads(source), retriever=_refuse, mask="the value")
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ScriptFailed(f"The schema is not valid: {str(error).splitlines()[0]}") from None


def _refuse(uri: str) -> NoReturn:
    raise ValueError("a schema cannot refer to another document; put it under $defs")
