"""Runs the page's server in a thread, and asks it as the page's script does."""

import asyncio
import threading
from contextlib import contextmanager

import urllib3
from aiohttp import web


@contextmanager
def serving(app):
    """Gives the server's address, with no path."""
    loop, runner = asyncio.new_event_loop(), web.AppRunner(app, shutdown_timeout=0.1)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        # Playwright may have a loop running in this thread.
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.TCPSite(runner, "127.0.0.1", 0).start(), loop).result()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class Tab:
    """One user's requests. `address` is that of the page."""

    def __init__(self, address, **headers):
        self.address, self.headers = address, {"X-Tunefork": "1", "Accept-Encoding": "gzip"} | headers

    def send(self, method, path, body=None, **headers):
        """A header that is None is left out."""
        headers = {name: value for name, value in (self.headers | headers).items() if value is not None}
        return urllib3.request(method, self.address + path, json=body, headers=headers, redirect=False, timeout=90)

    def get(self, path, status=200):
        return self._json(self.send("GET", f"api/{path}"), status)

    def post(self, path, status=200, /, **body):
        return self._json(self.send("POST", f"api/{path}", body), status)

    def sign_in(self, token):
        response = self.send("POST", "api/session", {"token": token})
        assert response.status == 200, response.data
        self.headers["Cookie"] = response.headers["Set-Cookie"].partition(";")[0]
        return self

    def _json(self, response, status):
        assert response.status == status, response.data
        return response.json()
