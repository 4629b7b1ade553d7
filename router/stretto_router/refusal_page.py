"""What a browser is shown when the router turns it away. It needs nothing from a cluster."""

from base64 import b64encode
from hashlib import sha256
from html import escape

from aiohttp import web

from stretto_access.errors import Denial

_STYLE = "body{font:16px/1.5 system-ui,sans-serif;max-width:36em;margin:20vh auto;padding:0 1em}"
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'"
    "; base-uri 'none'; frame-ancestors 'none'"
)
_HEADINGS = {403: "Not allowed", 429: "Too many requests", 503: "Unavailable"}
# A page that updates itself shows the element `cause`.
_PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{heading} · Stretto</title>
<style>{style}</style>
<h1>{heading}</h1>
<p id="cause">{cause}</p>
<p><a href="">Try again</a></p>
</html>
"""


def refusal_page(denial: Denial) -> web.Response:
    heading = _HEADINGS.get(denial.http_status, "This cannot be shown")
    return web.Response(
        text=_PAGE.format(heading=heading, style=_STYLE, cause=escape(str(denial))),
        status=denial.http_status,
        headers=denial.http_headers() | {"Content-Security-Policy": _POLICY},
        content_type="text/html",
    )
