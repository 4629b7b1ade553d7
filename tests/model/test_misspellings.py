import json
from unicodedata import normalize

import pytest

from stretto_model.definition.validation import check_workflow
from stretto_model.errors import InvalidDefinition
from support.flows import flow, fork, join, noop


def refusal(ref, typed):
    with pytest.raises(InvalidDefinition) as refused:
        check_workflow(json.dumps(flow(fork("f", [noop(ref)]), join("j", typed))).encode())
    return str(refused.value)


@pytest.mark.parametrize("name", ["été", "결제"])
@pytest.mark.parametrize(("defined", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_name_is_suggested_however_its_accents_are_encoded(name, defined, typed):
    ref = normalize(defined, name)
    exact, misspelt = (refusal(ref, normalize(typed, name + end)) for end in ("", "s"))
    assert f"Did you mean {ref!r}? It looks the same" in exact
    assert f"Did you mean {ref!r}?" in misspelt and "looks the same" not in misspelt
