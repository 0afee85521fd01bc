"""The answers to the page's requests. Each begins by asking the study's place, so a lost right takes effect at once."""

import logging
import re
import time
from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

import msgspec
from aiohttp import web

from tunefork.engine.budget import limits_in
from tunefork.errors import TuneforkError
from tunefork.results.source import Source
from tunefork.results.trials import find_trial
from tunefork.web.feed import StudyFeed
from tunefork.web.server import actions, listing
from tunefork.web.server.bodies import read_body
from tunefork.web.server.cache import StudyCache
from tunefork.web.server.limits import Share
from tunefork.web.server.output import read_range
from tunefork.web.server.place import Json, OpenStudy, Place, Viewer
from tunefork.web.server.problems import Invalid, NotFound, Replaced, classify

_STUDY = "studies/{namespace:[a-z0-9-]{1,63}}/{name:[a-z0-9][a-z0-9.-]{0,252}}"
_TRIAL = _STUDY + "/trials/{trial:[0-9]{1,15}}"
logger = logging.getLogger(__name__)


class Asked(NamedTuple):
    """A request from a user who is signed in."""

    request: web.Request
    viewer: Viewer
    share: Share

    def number(self, name: str) -> int | None:
        text = self.request.query.get(name)
        if text is not None and not re.fullmatch("-?[0-9]{1,15}", text):
            raise Invalid(f"{name}: {text[:20]!r} is not a whole number")
        return None if text is None else int(text)


class Routes:
    def __init__(self, places: Sequence[Place], cache_bytes: int) -> None:
        self._places, self._cache = places, StudyCache(cache_bytes)

    def table(self) -> list[tuple[str, str, Callable[[Asked], Awaitable[object]]]]:
        return [
            ("GET", "studies", self._list),
            ("GET", "deleted", self._deleted),
            ("GET", _STUDY, self._study),
            ("GET", f"{_STUDY}/{{part:{'|'.join(StudyFeed.PARTS)}}}", self._part),
            ("GET", _TRIAL, self._trial),
            ("GET", f"{_TRIAL}/output", self._output),
            ("GET", f"{_STUDY}/rights", self._rights),
            ("POST", f"{_STUDY}/actions", self._act),
        ]

    async def _list(self, asked: Asked) -> Json:
        listings, problems = await self._from_each_place(lambda place: place.listings(asked.viewer))
        where = " or ".join(place.description for place in self._places)
        return listing.changes(listings, asked.request.query.get("since", "")) | {"problems": problems, "where": where}

    async def _deleted(self, asked: Asked) -> Json:
        studies, problems = await self._from_each_place(lambda place: place.deleted(asked.viewer))
        return {"studies": studies, "problems": problems}

    async def _from_each_place[T](self, read: Callable[[Place], list[T]]) -> tuple[list[T], list[str]]:
        """A place that fails adds a problem, so that a cluster's outage does not hide a folder's studies."""
        found, problems = [], []
        for place in self._places:
            try:
                found += await to_thread(read, place)
            except TuneforkError as error:
                if len(self._places) == 1 and classify(error)[1] in ("SignedOut", "Unavailable"):
                    raise
                problems.append(str(error))
        return found, problems

    async def _study(self, asked: Asked) -> Json:
        study, data, limited = await self._open(asked), None, None
        try:
            data = await self._read(asked, study, lambda feed, _: feed.study(asked.request.query.get("since", "")))
        except TuneforkError as error:
            if (reason := classify(error)[1]) == "SignedOut":
                raise
            reason = reason if reason in ("Forbidden", "TooLarge") else "Unavailable"
            limited = {"reason": reason, "message": str(error), "status": study.summary}
        return {"uid": study.row.uid, "row": study.row, "now": time.time(), "data": data, "limited": limited}

    async def _part(self, asked: Asked) -> Json:
        part, query = asked.request.match_info["part"], asked.request.query
        return await self._read(asked, await self._open(asked), lambda feed, source: feed.part(source, part, query))

    async def _trial(self, asked: Asked) -> Json:
        number = int(asked.request.match_info["trial"])
        return await self._read(asked, await self._open(asked), lambda feed, source: feed.trial(source, number))

    async def _output(self, asked: Asked) -> Json:
        study, number = await self._open(asked), int(asked.request.match_info["trial"])
        index, rank, start, end = map(asked.number, ("run", "rank", "start", "end"))
        runs, ranks, source = await self._read(
            asked,
            study,
            lambda feed, source: (list(find_trial(feed.state, number).runs), feed.state.spec.nodes, source),
        )
        listed = [
            {"seed": run.replicate.seed, "fromStep": run.source and run.source.step, "live": run.replicate.run is run}
            for run in runs
        ]
        index, rank = max(len(runs) - 1, 0) if index is None else index, rank or 0
        if not (0 <= index < max(len(runs), 1) and 0 <= rank < ranks):
            raise Invalid(f"trial {number} has no run {index} with rank {rank}")
        found = {"start": 0, "end": 0, "size": 0, "text": ""}
        if runs:
            # The study's lock is not held, so that waiting for output delays no other viewer.
            stored = await to_thread(study.output_size, runs[index], rank)
            part = await to_thread(read_range, source, runs[index], rank, stored, start or 0, end)
            found = msgspec.structs.asdict(part)
        return {"runs": listed, "run": index, "ranks": ranks, **found}

    async def _rights(self, asked: Asked) -> Json:
        study = await self._open(asked)
        why, budget = await to_thread(study.why_not_act), study.budget
        if budget is None:
            budget = await self._read(asked, study, lambda feed, _: feed.state.spec.to_json()["budget"])
        return {"act": not why, "why": why, "budget": limits_in(budget)}

    async def _act(self, asked: Asked) -> object:
        action: actions.Action = await read_body(asked.request, actions.Action)
        study = await self._open(asked, action.uid)
        outcome = await to_thread(lambda: actions.do(action, study.target()))
        logger.info(outcome.message, extra={"user": asked.viewer.name, "study": study.row.id})
        return outcome

    async def _open(self, asked: Asked, uid: str | None = None) -> OpenStudy:
        namespace, name = asked.request.match_info["namespace"], asked.request.match_info["name"]
        if not (place := next((each for each in self._places if each.holds(namespace)), None)):
            raise NotFound(f"this server does not show the studies of namespace {namespace}")
        study = await to_thread(place.open, asked.viewer, namespace, name)
        if (asked.request.query.get("uid") if uid is None else uid) not in (None, study.row.uid):
            raise Replaced(name)
        return study

    async def _read[T](self, asked: Asked, study: OpenStudy, read: Callable[[StudyFeed, Source], T]) -> T:
        """The only way to the cache."""
        await to_thread(study.check_reader)
        return await self._cache.read(study, asked.share, read)
