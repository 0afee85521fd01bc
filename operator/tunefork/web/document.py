"""Builds the page as one HTML file, which loads nothing else."""

import gzip
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template

import msgspec

from tunefork.web.rows import Json


def report_page(data: Json) -> str:
    """The data is compressed and in Base64, so that no user's text can close its script element."""
    return _page("'none'", b64encode(gzip.compress(msgspec.json.encode(data), 6, mtime=0)).decode())


def live_page() -> str:
    return _page("'self'", "")


def _page(connect_src: str, data: str) -> str:
    script, style = _asset("page.js"), _asset("page.css")
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        f"connect-src {connect_src}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)


def _asset(name: str) -> str:
    return (files("tunefork.web") / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
