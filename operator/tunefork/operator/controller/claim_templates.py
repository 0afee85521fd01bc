"""Counts the GPUs that a Pod's DRA claims would be given, from their ResourceClaimTemplates."""

from urllib.parse import quote

from tunefork.operator.api import Api
from tunefork.operator.resources.names import Json
from tunefork.spec.gpus import is_gpu_class


async def claimed_gpus(api: Api, namespace: str, claims: list[Json]) -> int:
    """A lower bound. A template that does not exist yet counts as zero, and so does a claim that Pods share."""
    total = 0
    for claim in claims:
        if name := claim.get("resourceClaimTemplateName"):
            collection = f"/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaimtemplates"
            if template := await api.get(f"{collection}/{quote(name, safe='')}"):
                total += sum(map(_least_gpus, template["spec"]["spec"].get("devices", {}).get("requests", [])))
    return total


def _least_gpus(request: Json) -> int:
    # With allocationMode: All there is no count, but the Pod gets at least one device.
    options = request.get("firstAvailable") or [request["exactly"]]
    return min(int(each.get("count", 1)) if is_gpu_class(each["deviceClassName"]) else 0 for each in options)
