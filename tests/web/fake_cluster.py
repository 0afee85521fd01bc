"""An API server with the operator behind its proxy, for the page's tests that need no real cluster."""

import asyncio
import base64
import json

from aiohttp import web

from tunefork import __version__
from tunefork.engine import events
from tunefork.operator.resources.names import API, TOKEN_HEADER, StudyRef

VIEW = {("get", "studies"), ("list", "studies"), ("watch", "studies")}
EDIT = VIEW | {("patch", "studies"), ("get", "secrets")}
OWN_TOKEN = "the-pages-own"
PROXY = "/api/v1/namespaces/ops/services/tunefork:http/proxy/studies/{uid}"


class FakeCluster:
    """A user's token is their name. `roles` has the rights of a user or group, by namespace."""

    def __init__(self):
        self.roles, self.studies, self.logs = {}, {}, {}
        self.changes, self.requests, self.expired, self.barred_from_proxy = [], [], set(), set()
        self.app = web.Application(middlewares=[self._authenticate])
        studies = API + "/namespaces/{namespace}/studies/"
        self.app.add_routes(
            [
                web.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", self._who),
                web.post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", self._review),
                web.get("/api/v1/namespaces", self._namespaces),
                web.get(studies, self._list),
                web.route("*", studies + "{name}", self._study),
                web.get("/api/v1/namespaces/{namespace}/secrets/{name}", self._secret),
                web.get(PROXY + "/{path:.+}", self._operator),
            ]
        )

    def add(self, namespace, name, simulation, uid=None):
        uid = uid or f"{namespace}-{name}"
        metadata = {"namespace": namespace, "name": name, "uid": uid, "generation": 1, "resourceVersion": "1"}
        results = {
            "namespace": "ops",
            "service": "tunefork",
            "tokenSecret": StudyRef(namespace, name, uid).token_secret,
        }
        status = {"phase": "Running", "observedGeneration": 1, "results": results, "leaderboard": [{"number": 1}]}
        self.logs[uid] = list(map(events.encode, simulation.log))
        self.studies[namespace, name] = study = {
            "metadata": metadata | {"creationTimestamp": "2027-01-01T00:00:00Z"},
            "spec": simulation.log[0].events[0].spec,
            "status": status,
        }
        self.changes.append(("ADDED", study))

    def delete(self, namespace, name):
        self.changes.append(("DELETED", self.studies.pop((namespace, name))))

    @web.middleware
    async def _authenticate(self, request, handler):
        self.requests.append(request)
        if request.headers["Authorization"].split()[1] in self.expired:
            raise web.HTTPUnauthorized(text='{"message": "Unauthorized"}')
        return await handler(request)

    def _user(self, request):
        return request.headers.get("Impersonate-User") or request.headers["Authorization"].split()[1]

    def _may(self, request, verb, resource, namespace):
        subjects = [self._user(request), *request.headers.getall("Impersonate-Group", [])]
        return any((verb, resource) in self.roles.get((subject, namespace), ()) for subject in subjects)

    def _authorize(self, request, verb, resource):
        if not self._may(request, verb, resource, request.match_info["namespace"]):
            raise web.HTTPForbidden(text=json.dumps({"message": f"{self._user(request)} cannot {verb} {resource}"}))

    async def _who(self, request):
        return web.json_response({"status": {"userInfo": {"username": self._user(request)}}})

    async def _review(self, request):
        asked = (await request.json())["spec"]["resourceAttributes"]
        allowed = self._may(request, asked["verb"], asked["resource"], asked["namespace"])
        return web.json_response({"status": {"allowed": allowed}})

    async def _namespaces(self, request):
        assert self._user(request) == OWN_TOKEN
        return web.json_response({"items": [{"metadata": {"name": name}} for name in ("audio", "vision")]})

    async def _list(self, request):
        namespace = request.match_info["namespace"]
        self._authorize(request, "watch" if "watch" in request.query else "list", "studies")
        if "watch" not in request.query:
            items = [study for key, study in self.studies.items() if key[0] == namespace]
            return web.json_response({"items": items, "metadata": {"resourceVersion": str(len(self.changes))}})
        response, sent = web.StreamResponse(), int(request.query["resourceVersion"])
        await response.prepare(request)
        while True:
            for kind, study in self.changes[sent:]:
                sent += 1
                if study["metadata"]["namespace"] == namespace:
                    await response.write(json.dumps({"type": kind, "object": study}).encode() + b"\n")
            await asyncio.sleep(0.02)

    async def _study(self, request):
        self._authorize(request, request.method.lower(), "studies")
        if not (study := self.studies.get((request.match_info["namespace"], request.match_info["name"]))):
            raise web.HTTPNotFound
        if request.method == "PATCH" and "dryRun" not in request.query:
            for step in (await request.json())[1:]:
                study["spec"][step["path"].removeprefix("/spec/")] = step["value"]
        return web.json_response(study)

    async def _secret(self, request):
        self._authorize(request, "get", "secrets")
        return web.json_response({"data": {"token": base64.b64encode(b"read-token").decode()}})

    async def _operator(self, request):
        if self._user(request) in self.barred_from_proxy:
            raise web.HTTPForbidden(text='{"message": "cannot get resource services/proxy"}')
        assert request.headers[TOKEN_HEADER] == "read-token"
        log, (what, _, start) = self.logs[request.match_info["uid"]], request.match_info["path"].partition("/")
        if what == "log":
            return web.Response(body=b"".join(entry + b"\n" for entry in log[int(start) :]))
        return web.Response(text={"version": __version__, "snapshot": f"{len(log)}\n", "output": ""}[what])
