"""What becomes of a Study that has ended or was deleted, and of a new one that has its name."""

import asyncio
import io
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from aiohttp import test_utils

from tests.engine.driver import ManualDriver
from tests.operator.harness import PATH, SPEC, STUDIES
from tests.studies import template
from tunefork.errors import TuneforkError
from tunefork.operator.admin.backup import restore_backup, write_backup
from tunefork.operator.controller import deleted
from tunefork.operator.manager import server
from tunefork.operator.manager.archiver import archive_idle_studies
from tunefork.operator.manager.usage import show_usage
from tunefork.operator.metrics import GPU_HOURS, STUDY_GPU_HOURS
from tunefork.operator.resources import names
from tunefork.operator.resources.history import HISTORY_ANNOTATION, START_AGAIN_ANNOTATION
from tunefork.operator.resources.status import reason_of
from tunefork.storage.archive import Owner
from tunefork.storage.archived_log import as_pages
from tunefork.storage.usage import write_usage
from tunefork_sidecar import wire

DAY = 24 * 3600
ARGO = {"argocd.argoproj.io/tracking-id": "app:tunefork.dev/Study:team/study"}
OTHER_TRAINER = {"template": template("other", "${params.x}")}


async def finished(operator, **spec):
    """Runs the Study's one trial, archives it, and returns the Study."""
    operator.apply(**spec)
    await operator.train(0)
    await operator.shows("Succeeded", settled=True)
    await operator.until(lambda: not operator.manager.controllers)
    await operator.resync()
    return operator.api.objects[PATH]


def reasons(operator):
    return [event["reason"] for event in operator.api.of_kind("events")]


@asynccontextmanager
async def as_team(operator, namespace_uid):
    app = server.application(operator.context, operator.manager, asyncio.Event())
    headers = {names.TOKEN_HEADER: operator.context.settings.archive_token_of(namespace_uid)}
    async with test_utils.TestClient(test_utils.TestServer(app), headers=headers) as client:
        yield client


def test_an_ended_study_leaves_redis_and_comes_back_when_its_budget_is_raised_while_the_operator_is_down(operate):
    async def scenario(operator):
        await finished(operator)
        assert await operator.redis.keys() == []
        assert len((await operator.context.store(operator.ref.uid).load()).trials) == 1
        operator.stop()
        operator.edit(budget={"trials": 2})
        operator.start()
        await operator.resync()
        await operator.train(1)
        assert (await operator.shows("Succeeded"))["trials"]["completed"] == 2

    operate(scenario)


@pytest.mark.parametrize(
    ("annotations", "spec", "is_same_namespace", "outcome"),
    [
        ({}, {}, True, "HistoryAttached"),
        ({}, {"parallelism": 2}, True, "HistoryAttached"),
        ({}, OTHER_TRAINER, True, "StartedAgain"),
        ({}, {"seed": 7}, True, "StartedAgain"),
        ({}, {"parameters": [{"name": "x", "float": {"low": 5, "high": 6}}]}, True, "StartedAgain"),
        ({START_AGAIN_ANNOTATION: "true"}, {}, True, None),
        ({}, {}, False, None),
        (ARGO, {}, False, "HistoryNotAttached"),
        # A backup keeps the operator's annotation.
        ({HISTORY_ANNOTATION: "{}"}, OTHER_TRAINER, False, "HistoryAttached"),
        ({HISTORY_ANNOTATION: "{}"}, {"seed": 7}, True, "HistoryNotAttached"),
        ({HISTORY_ANNOTATION: "{}0"}, {}, False, "HistoryNotAttached"),
        ({HISTORY_ANNOTATION: "other-{}"}, {}, False, None),
    ],
)
def test_a_study_that_comes_back_continues_waits_or_starts_again(
    operate, annotations, spec, is_same_namespace, outcome
):
    async def scenario(operator):
        old = (await finished(operator))["metadata"]
        operator.api.remove(PATH)
        operator.api.namespace_uid = "1" if is_same_namespace else "2"
        link = old["annotations"][HISTORY_ANNOTATION]
        operator.apply({key: value.format(link) for key, value in annotations.items()}, **spec)
        if outcome == "HistoryAttached":
            status = await operator.shows("Succeeded", "includes the trials of a deleted Study", bestValue=1)
            assert (status["origin"]["uid"], operator.pods) == (old["uid"], [])
            assert [each.uid for each in await operator.context.archive.list_owners()] == [operator.ref.uid]
        else:
            if outcome == "HistoryNotAttached":
                await operator.shows("Pending", "this Study has run before")
                assert operator.pods == []
                given = operator.api.objects[PATH]["metadata"]["annotations"]
                operator.api.update(PATH, metadata={"annotations": given | {START_AGAIN_ANNOTATION: "true"}})
            await operator.until(lambda: operator.pods)
            assert "best" not in await operator.shows("Pending", "starting a Pod")
        await operator.until(lambda: set(reasons(operator)) - {"Running", "BudgetSpent"} == {outcome} - {None})

    operate(scenario)


def test_a_study_deleted_while_it_ran_goes_on_even_under_a_status_copied_from_a_backup(operate):
    async def scenario(operator):
        operator.apply(budget={"trials": 2})
        await operator.train(0)
        await operator.train(1, exit_code=None)
        await operator.until(lambda: operator.api.objects[PATH].get("status", {}).get("trials", {}).get("running"))
        old = operator.api.remove(PATH)
        for pod in operator.pods:
            operator.api.remove(f"{names.collection_of(pod)}/{pod['metadata']['name']}")
        operator.api.add(STUDIES, old)
        await operator.train(2)
        status = await operator.shows("Succeeded", settled=True)
        assert (status["trials"]["total"], status["trials"]["completed"]) == (2, 2)

    operate(scenario)


def test_a_study_with_a_smaller_budget_than_the_deleted_one_ever_had_starts_again(operate):
    async def scenario(operator):
        operator.apply(budget={"trials": 2})
        await operator.train(0)
        await operator.until(lambda: "best" in operator.api.objects[PATH].get("status", {}))
        operator.api.remove(PATH)
        operator.apply()
        await operator.until(lambda: "StartedAgain" in reasons(operator))

    operate(scenario)


def test_a_study_that_failed_with_no_result_starts_again(operate):
    async def scenario(operator):
        operator.apply()
        await operator.send(0, wire.Started)
        await operator.send(0, wire.Exited, 1)
        await operator.shows("Failed", settled=True)
        operator.api.remove(PATH)
        assert "origin" not in (await finished(operator))["status"]

    operate(scenario)


def test_only_its_own_namespace_can_list_restore_or_purge_a_deleted_study(operate):
    async def scenario(operator):
        uid = (await finished(operator, ttlSecondsAfterFinished=1000))["metadata"]["uid"]
        async with as_team(operator, "1") as team, as_team(operator, "2") as stranger:
            assert (await team.put(f"/namespaces/team/1/deleted/study/{uid}/purge")).status == 404
            operator.api.remove(PATH)
            assert await (await stranger.get("/namespaces/team/2/deleted")).json() == []
            assert (await stranger.get("/namespaces/team/1/deleted")).status == 403
            assert (await stranger.get(f"/namespaces/team/2/deleted/study/{uid}/as/study")).status == 404
            assert (await stranger.put(f"/namespaces/team/2/deleted/study/{uid}/purge")).status == 404

            assert [each["uid"] for each in await (await team.get("/namespaces/team/1/deleted")).json()] == [uid]
            manifest = await (await team.get(f"/namespaces/team/1/deleted/study/{uid}/as/study")).json()
            assert "ttlSecondsAfterFinished" not in manifest["spec"]
            operator.api.add(STUDIES, manifest)
            await operator.shows("Succeeded", bestValue=1)

            uid = operator.api.remove(PATH)["metadata"]["uid"]
            assert (await team.put(f"/namespaces/team/1/deleted/study/{uid}/purge")).status == 200
        await operator.resync()
        assert (await operator.redis.keys(), await operator.context.archive.recount()) == ([], {})

    operate(scenario)


def test_a_study_deleted_while_the_operator_was_down_is_kept_for_thirty_days(operate):
    async def scenario(operator):
        await finished(operator)
        operator.stop()
        operator.api.remove(PATH)
        operator.start()
        for days, kept in ((0, 1), (29.9, 1), (0.2, 0)):
            await operator.context.clock.advance(days * DAY)
            await operator.resync()
            assert len(await deleted.find_deleted(operator.context, "team")) == kept
        assert list(Path(operator.context.settings.archive).glob("[!.]*/*")) == []

    operate(scenario)


def test_a_backup_has_the_archive_and_the_logs_in_redis_and_one_that_was_cut_short_is_refused(operate):
    async def scenario(operator):
        best = (await finished(operator))["status"]["best"]
        operator.edit(budget={"trials": 2})
        await operator.train(1, exit_code=None)
        await operator.shows("Running")
        operator.stop()
        context, store, backup = operator.context, operator.context.store(operator.ref.uid), io.BytesIO()
        length = await store.stored_length()
        assert await write_backup(context, backup) == 1

        await operator.redis.flushall()
        shutil.rmtree(context.settings.archive)
        Path(context.settings.archive).mkdir()
        with pytest.raises(TuneforkError, match="ends too soon"):
            await restore_backup(context, io.BytesIO(backup.getvalue().rpartition(b"tunefork-backup")[0]))
        assert await restore_backup(context, io.BytesIO(backup.getvalue())) == 1
        assert await store.whole_length() == length
        operator.restart()
        await operator.send(1, wire.Exited, 0)
        status = await operator.shows("Succeeded", best=best)
        assert (status["trials"]["completed"], reason_of(status, "Degraded")) == (2, None)

    operate(scenario)


def test_a_study_that_comes_back_keeps_its_first_claim_and_folder_and_says_if_the_claim_was_lost(operate):
    async def scenario(operator):
        spec = {"checkpoints": {"size": "1Gi"}, "suspend": True}
        operator.apply(**spec)
        claim = (await operator.shows("Suspended", settled=True))["claimName"]
        first, driver = operator.ref, ManualDriver(**SPEC | {"checkpoints": spec["checkpoints"]})
        driver.run_of(0)
        driver.report(0, 1, 0.5, save=True)
        operator.api.remove(PATH)
        await operator.resync()
        await operator.context.store(first.uid).archived.write(as_pages(driver.log))

        operator.apply(**spec)
        status = await operator.shows("Suspended", settled=True)
        assert (status["claimName"], reason_of(status, "Degraded")) == (claim, None)
        assert status["best"]["checkpoint"].startswith(f"{first.uid}/")

        for kind in ("persistentvolumeclaims", "secrets"):
            for each in operator.api.of_kind(kind):
                operator.api.remove(f"{first.collection(kind)}/{each['metadata']['name']}")
        operator.edit(parallelism=2)
        await operator.shows("Suspended", f"the claim {claim} was deleted with the checkpoints of 1 trial (0)")
        assert (len(operator.api.of_kind("persistentvolumeclaims")), len(operator.api.of_kind("secrets"))) == (1, 2)

    operate(scenario)


def test_a_running_studys_deleted_secrets_are_made_again(operate):
    async def scenario(operator):
        operator.apply()
        await operator.train(0, exit_code=None)
        await operator.shows("Running")
        owned = [each["metadata"] for each in operator.api.of_kind("secrets") if "ownerReferences" in each["metadata"]]
        paths = {f"{operator.ref.collection('secrets')}/{each['name']}" for each in owned}
        for path in paths:
            operator.api.remove(path)
        await operator.context.clock.advance(60)
        await operator.until(lambda: len(paths & operator.api.objects.keys()) == 2)

    operate(scenario)


def test_while_the_archive_is_down_a_running_study_ends_and_its_log_stays_in_redis(operate):
    async def scenario(operator):
        operator.apply()
        await operator.train(0, exit_code=None)
        await operator.shows("Running")
        volume = Path(operator.context.settings.archive)
        volume.rename(volume.with_name("away"))
        volume.write_text("not a folder")
        operator.restart()
        await operator.send(0, wire.Exited, 0)
        length = (await operator.shows("Succeeded", settled=True))["logLength"]
        await operator.until(lambda: not operator.manager.controllers)
        await archive_idle_studies(operator.context, operator.manager)
        store = operator.context.store(operator.ref.uid)
        assert await store.stored_length() == length

        volume.unlink()
        volume.with_name("away").rename(volume)
        await archive_idle_studies(operator.context, operator.manager)
        assert (await store.stored_length(), await store.whole_length()) == (0, length)

    operate(scenario)


def test_a_deleted_study_that_is_known_only_by_its_uid_keeps_its_record(operate):
    """An operator with a new, empty archive knows no more, and then a backup is restored."""

    async def scenario(operator):
        uid = (await finished(operator))["metadata"]["uid"]
        operator.api.remove(PATH)
        operator.manager.deleted[uid] = Owner("team", "", uid)
        await archive_idle_studies(operator.context, operator.manager)
        (record,) = await deleted.find_deleted(operator.context, "team")
        assert record.namespace_uid == operator.api.namespace_uid

    operate(scenario)


def test_metrics_have_every_months_gpu_hours_by_namespace_and_the_last_two_by_study(operate):
    async def scenario(operator):
        for uid, month in enumerate(["2026-03", "2026-12", "2026-12"]):
            await write_usage(operator.context.archive.store, Owner("team", f"s{uid}", str(uid)), {month: 3600})
        await show_usage(operator.context)
        shown = [sample for gauge in (GPU_HOURS, STUDY_GPU_HOURS) for sample in gauge.collect()[0].samples]
        assert {tuple(each.labels.values()): each.value for each in shown} == {
            ("team", "2026-03"): 1,
            ("team", "2026-12"): 2,
            ("team", "s1", "2026-12"): 1,
            ("team", "s2", "2026-12"): 1,
        }

    operate(scenario)
