"""A real identity provider and a real sign-in proxy: oidc-provider from npm, and oauth2-proxy from conda-forge."""

import json
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.harness import tools
from tests.harness.programs import run_program

PROVIDER = "oidc-provider@9.17.0"


class SingleSignOn(ExitStack):
    """Runs both with `popen`, on loopback. `groups` has the groups of each user, by email address."""

    def __init__(self, popen, folder, groups):
        super().__init__()
        self._popen, self._folder, self._groups = popen, folder, groups
        # The cluster's network has few ports in use, and these are below those that the kernel hands out.
        self._port = 20_000 + secrets.randbelow(10_000)
        self.issuer, self.address = f"https://127.0.0.1:{self._port}", f"http://127.0.0.1:{self._port + 1}"
        self.certificate = folder / "certificate.pem"

    def start_provider(self):
        names = ("-subj", "/CN=provider", "-addext", "subjectAltName=IP:127.0.0.1")
        files = ("-keyout", self._folder / "key.pem", "-out", self.certificate)
        run_program("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, *files)
        installed = tools.TOOLS / PROVIDER
        if not (installed / "package-lock.json").exists():
            run_program(
                "npm", "install", "--prefix", installed, "--no-audit", "--no-fund", "--ignore-scripts", PROVIDER
            )
        script = shutil.copy(Path(__file__).with_name("identity_provider.mjs"), installed)
        settings = {"port": self._port, "folder": str(self._folder), "redirectUri": f"{self.address}/oauth2/callback"}
        self._start("ready", "node", script, json.dumps(settings | {"groups": self._groups}))

    def start_proxy(self, options):
        options = options | {
            "oidc_issuer_url": self.issuer,
            "provider_ca_files": [str(self.certificate)],
            "client_id": "tunefork",
            "client_secret": "client-secret",
            "cookie_secret": secrets.token_hex(16),
            "http_address": self.address,
            "redirect_url": f"{self.address}/oauth2/callback",
            "email_domains": ["example.com"],
            "request_logging": False,
        }
        config = self._folder / "proxy.toml"
        config.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in options.items()))
        self._start("Cookie settings", tools.fetch("sign-in-proxy") / "oauth2-proxy", f"--config={config}")

    def _start(self, ready, *argv):
        process = self.enter_context(self._popen(*argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        self.callback(process.kill)
        printed = ""
        while ready not in printed:
            printed += (line := process.stdout.readline())
            assert line, f"{argv[0]} ended: {printed}"
