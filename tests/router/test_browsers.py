"""Signing in with a cookie, at a server and through a router."""

import pytest

from stretto_access.tokens import revoke_token
from support.routers import cluster, http_client, issue, issue_credential, routing, write_table
from support.tenancy import guarded_server, routed_server
from support.waiting import eventually

PAGE, CHANGE = "/api-docs.html", "/api/metadata/taskdefs"
HTML, OWN = {"accept": "text/html"}, {"sec-fetch-site": "same-origin"}
FOREIGN = [
    {"sec-fetch-site": "cross-site"},
    {"sec-fetch-site": "same-site"},
    {"origin": "http://localhost:1"},
    {"origin": "null"},
]


@pytest.fixture
def users(tmp_path):
    return tmp_path / "users.json"


@pytest.fixture
def token(users):
    return issue(users, "studio", "write")


@pytest.fixture(params=["direct", "routed"])
async def browser(request, tmp_path, users, token):
    if request.param == "direct":
        opening = guarded_server(tmp_path, users=users)
    else:
        opening = routed_server(tmp_path, users, ["studio"])
    async with opening as door, http_client(door.http_address) as client:
        yield client


async def sign_in(browser, headers=OWN, **form):
    return await browser.post("/sign-in", data=form, headers=headers)


async def test_a_browser_is_sent_to_sign_in_and_back_and_out_again(browser, token, users):
    asked = await browser.get(f"{PAGE}?a=%C3%A9", headers=HTML)
    assert (asked.status_code, asked.next_request.url.path) == (303, "/sign-in")
    page = asked.next_request.url.params["next"]
    assert (await browser.get(PAGE)).status_code == 401

    refused = await sign_in(browser, token=token[:-1], next=page)
    assert dict(refused.next_request.url.params) == {"next": page, "problem": "token"}
    assert not browser.cookies

    signed = await sign_in(browser, token=f" {token}\n", next=page)
    assert signed.headers["location"] == f"{PAGE}?a=%C3%A9"
    assert signed.headers["set-cookie"].endswith("; Path=/; HttpOnly; SameSite=Lax")
    assert (await browser.get(page, headers=FOREIGN[0])).status_code == 200

    await browser.post("/sign-out", headers=OWN)
    assert (await browser.get(page, headers=HTML)).status_code == 303

    await sign_in(browser, token=token)
    revoke_token(users, token)

    async def sent_back():
        return "problem=token" in (await browser.get(PAGE, headers=HTML)).headers.get(
            "location", ""
        )

    await eventually(sent_back)


async def test_the_cookie_changes_things_only_from_the_servers_own_pages(browser, token):
    for headers in FOREIGN:
        assert (await sign_in(browser, headers, token=token)).status_code == 403
    await sign_in(browser, token=token)

    for headers in [*FOREIGN, {}]:
        assert (
            await browser.post(CHANGE, json=[{"name": "t"}], headers=headers)
        ).status_code == 403
        assert (await browser.get("/api/tasks/poll/t", headers=headers)).status_code == 403
    assert (await browser.get(CHANGE, headers=OWN)).json() == []

    for headers in (OWN, {"origin": str(browser.base_url).rstrip("/")}):
        assert (
            await browser.post(CHANGE, json=[{"name": "t"}], headers=headers)
        ).status_code == 200
    assert (await browser.delete(f"{CHANGE}/t", headers=OWN)).status_code == 403

    for page in ("//localhost:1", "/\\localhost:1", "/\t/localhost:1", "http://localhost:1", "/é"):
        assert (await sign_in(browser, token=token, next=page)).headers["location"] == "/"

    named = {"host": "stretto.test"}
    cookie = (await sign_in(browser, OWN | named, token=token)).headers["set-cookie"]
    assert cookie.startswith("__Host-stretto_token=") and cookie.endswith("; Secure")
    for sent, status in ((cookie.split(";")[0], 200), (f"stretto_token={token}", 401)):
        assert (await browser.get(PAGE, headers=named | {"cookie": sent})).status_code == status


async def test_open_pages_pass_with_no_identity_and_others_without_the_cookie(
    tmp_path, table, echo, users, token
):
    clusters = {"a": cluster(echo, credential_file=issue_credential(tmp_path / "routers.json"))}
    async with (
        routing(write_table(table, clusters, {"studio": "a"}, token_file=users)) as router,
        http_client(router.http_address) as browser,
    ):
        for path in ("/sign-in?next=/", "/static/site.css"):
            assert (await browser.get(path)).headers["x-asked"] == f"GET {path}"
            assert not {"authorization", "x-stretto-namespace"} & dict(echo.calls[-1]).keys()
        assert (await browser.post("/static/site.css")).status_code == 401

        await browser.get("/", headers={"cookie": f"theme={{dark; stretto_token={token}"})
        seen = dict(echo.calls[-1])
        assert (seen["cookie"], seen["x-stretto-namespace"]) == ("theme={dark", "studio")
        assert token not in str(seen)


async def test_without_tokens_signing_in_chooses_the_namespace(table, echo):
    async with (
        routing(write_table(table, {"a": cluster(echo)}, {"studio": "a"})) as router,
        http_client(router.http_address) as browser,
    ):
        assert "problem=namespace" in (await browser.get("/", headers=HTML)).headers["location"]
        assert "problem=namespace" in (await sign_in(browser, namespace="a;b")).headers["location"]

        await sign_in(browser, namespace="studio")
        await browser.get("/", headers=HTML)

        assert dict(echo.calls[-1])["x-stretto-namespace"] == "studio"
