"""What a query may not say. The contract of the indexes has what queries mean."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stretto_model.errors import InvalidArgument, LimitExceeded
from stretto_model.search.conditions import OneOf
from stretto_model.search.grammar import quoted, read_query
from stretto_model.search.hits import WorkflowHit
from stretto_model.search.terms import terms_of, text_term


def read(query="", text="", sort="", start=0, size=100):
    return read_query(WorkflowHit, "default", query, text, sort, start, size)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"query": "colour = red"}, "'colour' is not a field of workflows. Use one of: workflowId"),
        ({"query": "namespace = other"}, "not a field"),
        ({"query": "input = 1"}, "input.PATH"),
        ({"query": "status = DONE"}, "not a status. Use one of: RUNNING"),
        ({"query": "status"}, "at its end: expected ="),
        ({"query": "workflowType = two words"}, "at 'words'.*quotes"),
        ({"query": "workflowType = 'open"}, "expected a value"),
        ({"query": "workflowType = a) OR (version = 1"}, "expected AND, OR or the end"),
        ({"query": "workflowType IN ()"}, "expected a value"),
        ({"query": "workflowType > a"}, "is text"),
        ({"query": "version = 1*"}, "is a number"),
        ({"query": "startTime > yesterday"}, "milliseconds since 1970"),
        ({"query": "input.a > b"}, "only by a number"),
        ({"query": "input.a = *b"}, "only at the end"),
        ({"query": f"input.a STARTS_WITH {'x' * 101}"}, "first 100 bytes"),
        ({"query": "(" * 7 + "version = 1" + ")" * 7}, "deeper than 6"),
        ({"query": " OR ".join(["version = 1"] * 101)}, "more than 100 clauses"),
        ({"query": "x" * 50_001}, "longer than 50,000"),
        ({"text": "((((status:RUNNING))))"}, "deeper than 3"),
        ({"text": "((((disk OR memory))))"}, "deeper than 3"),
        ({"text": "?!"}, "no letter or digit"),
        ({"sort": "input.a"}, "not a field"),
        ({"sort": "version:up"}, "FIELD:ASC"),
        ({"size": 5001}, "from 0 to 5,000"),
        ({"start": 9950}, "first 10,000 results"),
    ],
)
def test_a_bad_search_is_refused_with_its_cause(asked, message):
    with pytest.raises(InvalidArgument, match=message):
        read(**asked)


@pytest.mark.parametrize("depth", [3, 4, 5_000])
def test_words_are_found_in_brackets_of_any_depth(depth):
    assert read(text="(" * depth + "disk full" + ")" * depth) == read(text="disk full")


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("\\*\"' )")))
def test_quoted_text_stands_for_itself(text):
    assert read(f"correlationId = {quoted(text)}").condition.conditions == (
        OneOf("correlation_id", (text,)),
    )


WORDS = "status startTime input.a = != > <= IN IS NOT NULL BETWEEN AND OR ( ) , ' \" \\ * 1 1e999 é"
WORDS += " status: version:>1 -priority:[1 TO 2} input.a:b*"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=8).map(" ".join))
def test_any_text_is_read_or_refused(query):
    with suppress(InvalidArgument):
        assert read(query, query).namespace == "default"


@pytest.mark.parametrize(
    "query",
    [
        f"workflowType = *{'é' * 256}",
        f"workflowId STARTS_WITH {'x' * 256}",
        f"input.{'k' * 999} = 1",
    ],
    ids=["pattern", "prefix", "path"],
)
def test_what_an_index_could_not_answer_is_refused(query):
    with pytest.raises(LimitExceeded, match="characters"):
        read_query(WorkflowHit, "default", query, "", "", 0, 1)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ('correlationId:"order 7*"', 'correlationId = "order 7\\*"'),
        ("workflowType:pay*", "workflowType = pay*"),
        ("status:(FAILED OR TIMED_OUT)", "status = FAILED OR status = TIMED_OUT"),
        ("NOT input.kind:a\\:b", "input.kind != a:b"),
        ("-version:2", "version != 2"),
        ("version:>=2", "version >= 2"),
        ("version:[2 TO 5}", "version >= 2 AND version < 5"),
        ("(version:1 AND priority:2) OR version:3", "version = 1 AND priority = 2 OR version = 3"),
        ("endTime:*", "endTime IS NOT NULL"),
    ],
)
def test_free_text_takes_lucenes_fields_and_operators(text, query):
    assert read(text=text) == read(query)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("http://a.b/c", "http a b c"),
        ("status: odd", "status odd"),
        ('input:"red car" AND blue', "red car blue"),
        ("fails (twice", "fails twice"),
        ("this OR", "this or"),
    ],
)
def test_other_free_text_is_words(text, words):
    assert read(text=text) == read(text=words)


def test_a_huge_payload_gives_few_terms_and_keeps_its_top_fields():
    payload = {"rows": [{"n": number} for number in range(50_000)], "id": "last"}
    terms = terms_of([], {"input": payload}, ())
    assert text_term("input.id", "last") in terms
    # Each value and its word, and that `rows` holds objects.
    assert len(terms) <= 2 * 1000 + 1
