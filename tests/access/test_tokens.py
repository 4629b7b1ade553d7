import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

from stretto_access import errors, names
from stretto_access.guard import Caller, Guard, Key
from stretto_access.open_calls import OpenCall
from stretto_access.roles import Role
from stretto_access.tokens import create_token, id_of, read_tokens, revoke_token
from stretto_model.errors import InvalidArgument
from stretto_model.run import keys
from support.routers import bearer, issue
from support.waiting import eventually

NAMESPACE, ROLE = "x-stretto-namespace", "x-stretto-role"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "tokens.json"


@asynccontextmanager
async def watching(file):
    guard = Guard(file)
    running = asyncio.create_task(guard.run())
    try:
        yield guard
    finally:
        running.cancel()


def admits(guard, secret):
    try:
        return guard.admit(bearer(secret))
    except errors.InvalidToken:
        return None


def test_the_file_is_private_and_holds_no_secret(file):
    secret = issue(file)
    assert file.stat().st_mode & 0o777 == 0o600
    assert secret[-43:] not in file.read_text()
    assert json.loads(file.read_text())["format"] == 1


def test_tokens_created_at_once_are_all_kept(file):
    with ThreadPoolExecutor(8) as pool:
        secrets = list(pool.map(lambda _: issue(file), range(16)))
    assert set(read_tokens(file)) == set(map(id_of, secrets))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [('{"format": 2, "keys": {}}', "format 2.*Upgrade"), ("[]", "not a token file")],
)
def test_a_newer_or_foreign_file_is_neither_read_nor_overwritten(file, content, complaint):
    file.write_text(content)
    for use in (Guard, issue, lambda file: revoke_token(file, "1")):
        with pytest.raises(errors.BadSettings, match=complaint):
            use(file)
    assert file.read_text() == content


def test_each_role_includes_just_what_it_should():
    included = {role: {each for each in Role if role.allows(each)} for role in Role}
    assert included == {
        "read": {"read"},
        "work": {"work"},
        "write": {"read", "work", "write"},
        "admin": {"read", "work", "write", "admin"},
    }


def test_access_and_the_model_agree_on_namespaces():
    def model_accepts(name):
        try:
            return keys.check_namespace(name) == name
        except InvalidArgument:
            return False

    characters = [*map(chr, range(0x800))]
    lengths = ["a" * length for length in range(300)]
    for name in (*characters, *(f"a{each}" for each in characters), *lengths):
        assert model_accepts(name) == bool(names.NAMESPACE.fullmatch(name)), name
    assert names.NAMESPACE_HEADER == keys.NAMESPACE_HEADER
    assert names.DEFAULT_NAMESPACE == keys.DEFAULT_NAMESPACE


def test_a_token_selects_its_namespace_from_either_header(file):
    secret = issue(file, "studio", "work")
    for headers in (
        bearer(secret),
        [("authorization", f"bearer {secret}"), (NAMESPACE, "studio")],
        [("x-authorization", secret), ("authorization", "Basic cHJveHk6")],
    ):
        assert Guard(file).admit(headers) == Caller("studio", Role.WORK, id_of(secret))


def test_anything_but_one_good_token_is_refused_without_being_quoted(file):
    secret, other = issue(file), issue(file, "studio")
    wrong = [secret[:-1], secret[:21] + other[21:], "", "é" * 64, "\udcff", secret + "\nx"]
    stored_hash = read_tokens(file)[id_of(secret)].sha256
    for headers in ([], bearer(secret) + bearer(other), *map(bearer, [*wrong, stored_hash])):
        with pytest.raises(errors.InvalidToken) as raised:
            Guard(file).admit(headers)
        assert "stretto_" not in str(raised.value)


@pytest.mark.parametrize("claim", [(NAMESPACE, "default"), (NAMESPACE, ""), (ROLE, "admin")])
def test_a_header_that_contradicts_the_token_is_refused(file, claim):
    headers = [*bearer(issue(file, "studio", "read")), claim]
    with pytest.raises(errors.Forbidden):
        Guard(file).admit(headers)


def test_users_and_peers_cannot_pass_for_each_other(file):
    user, (_, peer) = issue(file), create_token(file, None, None)
    assert not admits(Guard(file), peer)
    assert not admits(Guard(file, peers=True), user)
    claims = [(NAMESPACE, "studio"), (ROLE, "read")]
    caller = Guard(file, peers=True).admit(bearer(peer) + claims)
    assert caller == Caller("studio", Role.READ, id_of(peer))


def test_a_key_is_exchanged_only_with_its_own_secret(file):
    secret, other = issue(file, "studio"), issue(file)

    def exchange(key_secret):
        return Guard(file).exchange(Key(id_of(secret), key_secret))["token"]

    assert admits(Guard(file), exchange(secret)).namespace == "studio"
    with pytest.raises(errors.InvalidToken):
        exchange(other)


async def test_a_guard_follows_its_file_and_outlives_a_broken_one(file, caplog):
    first = issue(file)
    async with watching(file) as guard:
        second = issue(file)
        await eventually(lambda: admits(guard, second))
        good = file.read_text()
        file.write_text(good[:50])
        await eventually(lambda: "Keeping the old tokens" in caplog.text)
        assert admits(guard, first)
        file.write_text(good)
        revoke_token(file, id_of(first))
        await eventually(lambda: not admits(guard, first))
        assert admits(guard, second)


async def test_open_calls_end_when_their_own_token_is_revoked_or_expires(file):
    async def hold(secret):
        with OpenCall(guard.calls_of(guard.admit(bearer(secret)))):
            await asyncio.Future()

    revoked, kept = issue(file), issue(file)
    brief = issue(file, expires_at=datetime.now(UTC) + timedelta(seconds=1.5))
    async with watching(file) as guard:
        calls = [asyncio.create_task(hold(each)) for each in (brief, revoked, kept)]
        with pytest.raises(errors.ExpiredToken) as raised:
            await calls[0]
        assert raised.value.http_body()["error"] == "EXPIRED_TOKEN"
        revoke_token(file, revoked)
        with pytest.raises(errors.InvalidToken) as raised:
            await calls[1]
        assert raised.value.http_body()["error"] == "INVALID_TOKEN"
        assert calls[2].cancel()
