"""Whose logs and Pods the operator may delete."""

from tests.operator.redis_side import ENTRY, on_redis
from tunefork.operator.api import ApiError
from tunefork.operator.manager import scope
from tunefork.operator.manager.audit import audit
from tunefork.operator.manager.studies import Studies
from tunefork.operator.redis.store import read_study_index
from tunefork.operator.resources.names import WORKER_LABEL, StudyRef


class Listing:
    """An API server that holds these objects."""

    def __init__(self, studies=(), pods=()):
        self.objects, self.deleted = {"studies": list(studies), "pods": list(pods)}, []

    async def list(self, collection, **query):
        if "/namespaces/gone/" in collection:
            raise ApiError(403, "forbidden")
        return self.objects[collection.rpartition("/")[2]]

    async def delete(self, path):
        self.deleted.append(path.rpartition("/")[2])


def settled(uid):
    metadata = {"name": "study", "namespace": "ours", "uid": uid, "generation": 1}
    return {"metadata": metadata, "status": {"settled": True, "observedGeneration": 1, "logLength": 1}}


def test_only_the_logs_of_this_installs_deleted_studies_are_erased(redis_server):
    homes = {"deleted": "here/ours", "unwatched": "here/theirs", "abroad": "elsewhere/ours"}
    homes |= {"seen-to-go": "here/gone", "out-of-sight": "here/gone"}

    async def scenario(services):
        for uid in (*homes, "kept"):
            await services.store(uid).commit(ENTRY, {})
            if uid in homes:
                await services.store(uid).register(homes[uid])
        studies = Studies(services)
        studies.on_study(settled("seen-to-go"), deleted=True)
        await audit(services, studies, await scope.served(services))
        return await read_study_index(services.redis), await services.redis.keys("*:log")

    left, logs = on_redis(redis_server, scenario, Listing([settled("kept")]), namespaces=["gone", "ours"])
    assert left == {"kept": "here/ours"} | {uid: homes[uid] for uid in ("unwatched", "abroad", "out-of-sight")}
    assert sorted(logs) == [f"tunefork:{uid}:log".encode() for uid in sorted(left)]


def test_a_settled_studys_stray_pods_go_but_not_one_that_is_copying_its_model(redis_server):
    ref = StudyRef.of(settled("uid"))
    pods = [{"metadata": ref.metadata(name)} for name in (ref.pod(3), ref.sweeper(9), f"{ref.prefix}-copy-1")]
    pods[0]["metadata"]["labels"][WORKER_LABEL] = "3"
    api = Listing([settled("uid")], pods)

    async def scenario(services):
        await services.store("uid").commit(ENTRY, {})
        await audit(services, Studies(services), [scope.EVERYWHERE])

    on_redis(redis_server, scenario, api)
    assert api.deleted == [ref.pod(3), ref.sweeper(9)]
