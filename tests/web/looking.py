"""Finds things on the page, and works it as a user does."""

import re

from playwright.sync_api import expect


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def titles(page):
    return page.locator(".card h2")


def legend(scope, *labels):
    for label in labels:
        expect(scope.locator(".legend").get_by_text(label, exact=True)).to_be_visible()


def column(page, name):
    """The cells under a heading of the page's long table."""
    place = page.locator(".list th").all_text_contents().index(name) + 1
    return page.locator(f".list td:nth-child({place})")


def drawn(scope):
    """The chart's canvas, once something is on it."""
    canvas = scope.locator("canvas")
    expect(canvas).to_have_attribute("width", re.compile(r"\d"))
    return canvas


def shown_range(scope):
    """The ends of the chart's upright axis, as a screen reader is told them."""
    label = scope.locator("canvas").get_attribute("aria-label")
    return tuple(map(float, re.search(r"is shown from (\S+) to (\S+)\. ", label).groups()))


def spot(target, x, y):
    """The place on the screen at these shares of the target's width and height."""
    box = target.bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()


def swipe(page, start, end):
    """Drags a finger, through the browser's own handling of gestures."""
    session = page.context.new_cdp_session(page)
    for kind, share in [("touchStart", 0), ("touchMove", 0.3), ("touchMove", 0.7), ("touchMove", 1)]:
        x, y = (one + share * (other - one) for one, other in zip(start, end, strict=True))
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
