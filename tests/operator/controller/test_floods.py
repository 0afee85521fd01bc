"""What a study's trials send, however much or however wrong, harms that study alone."""

import asyncio

import pytest
from redis.exceptions import NoPermissionError

from tests.operator.redis_side import ENTRY, admitted, as_trial, on_redis, until
from tunefork.engine.events import Warned
from tunefork.engine.inputs import Lost
from tunefork.operator.controller import intake
from tunefork.operator.controller.intake import Intake
from tunefork.operator.redis import monitor as redis_watch
from tunefork.operator.redis.monitor import RedisWatch
from tunefork_sidecar import wire


def reports(first, count):
    return [wire.Report(0, seq, 0, seq, {"loss": 1.0}) for seq in range(first, first + count)]


async def gathered(feed, verdicts, is_all):
    inputs = await feed.gather(verdicts)

    async def has_all():
        inputs.extend(await feed.gather([]))
        return is_all(inputs)

    await until(has_all)
    feed.close()
    return inputs


def test_a_malformed_or_huge_message_is_named_and_its_neighbours_are_kept(redis_server):
    async def scenario(services):
        store = services.store("a")
        huge = wire.encode([wire.Exited(0, 1, 0, 0, "x" * 30_000)] * 40)
        for batch in (b"{", b'[{"type": "Report", "step": -1}]', wire.encode([wire.Started(0, 1, 0)]), huge):
            await services.redis.xadd(wire.inbox_key("a"), {wire.FIELD: batch})
        messages, problem = store.mailboxes.take(await store.mailboxes.read(10))
        assert messages == [wire.Started(0, 1, 0)]
        assert "larger than 1 MiB" in problem
        await store.commit(None, {})
        assert await services.redis.xlen(wire.inbox_key("a")) == 0

    on_redis(redis_server, scenario)


def test_a_study_past_its_rate_is_slowed_loses_nothing_and_hears_a_pods_last_words_before_its_end(
    redis_server, monkeypatch
):
    monkeypatch.setattr(intake, "BURST_SECONDS", 0.05)
    monkeypatch.setattr(intake, "PAGE", 2)

    async def scenario(services):
        for first in range(1, 3001, 500):
            await services.redis.xadd(wire.inbox_key("a"), {wire.FIELD: wire.encode(reports(first, 500))})
        feed = Intake(services.store("a").mailboxes, lambda: 10_000, lambda: None)
        return await gathered(feed, [Lost(0, "gone")], lambda inputs: Lost(0, "gone") in inputs)

    *before, last = on_redis(redis_server, scenario)
    assert last == Lost(0, "gone")
    assert [each for each in before if isinstance(each, wire.Report)] == reports(1, 3000)
    assert [each.reason for each in before if isinstance(each, Warned)] == ["RateLimited"]


def watching(scenario):
    async def with_watch(services):
        watch = asyncio.create_task(RedisWatch(services, asyncio.Event()).run())
        await scenario(services)
        assert watch.cancel()

    return with_watch


async def may_write(trial, uid):
    try:
        return bool(await trial.xadd(wire.inbox_key(uid), {wire.FIELD: b" " * 100_000}))
    except NoPermissionError:
        return False


@pytest.fixture
def quick_watch(monkeypatch):
    for name, value in {"LOOK_SECONDS": 0.02, "MAX_INBOX": 1_000_000, "HOPELESS_INBOX": 8_000_000}.items():
        monkeypatch.setattr(redis_watch, name, value)


def test_a_study_that_fills_its_inbox_may_not_write_until_that_is_read_and_others_may(redis_server, quick_watch):
    async def scenario(services):
        store, _ = await admitted(services, "a"), await admitted(services, "b")
        async with as_trial(services, "a") as flooder, as_trial(services, "b") as other:

            async def is_muted():
                return not await may_write(flooder, "a")

            await until(is_muted)
            assert await may_write(other, "b")
            assert await flooder.xread({wire.outbox_key("a", 0): 0}) == []
            store.mailboxes.take(await store.mailboxes.read(10_000))
            await store.commit(None, {})
            await until(lambda: may_write(flooder, "a"))

    on_redis(redis_server, watching(scenario))


def test_a_full_redis_is_noticed_and_the_flood_that_filled_it_is_thrown_away(redis_server, quick_watch):
    async def scenario(services):
        async def is_full():
            return services.redis_is_full

        async def has_room():
            return not services.redis_is_full

        await services.redis.xadd(wire.inbox_key("a"), {wire.FIELD: b" " * 20_000_000})
        await services.redis.config_set("maxmemory", "15mb")
        await until(is_full)
        await services.store("b").commit(ENTRY, {0: wire.Reply(0, 1)})
        await admitted(services, "a")
        await until(has_room)
        assert sorted(await services.redis.keys()) == [b"tunefork:b:log", b"tunefork:b:outbox:0"]

    on_redis(redis_server, watching(scenario))
