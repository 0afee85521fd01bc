"""The shared page's settings, which the chart passes as JSON. `values.yaml` describes each."""

from typing import Literal

from msgspec import Struct


class Impersonation(Struct, frozen=True, rename="camel"):
    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    user_header: str = "X-Forwarded-Email"
    groups_header: str = "X-Forwarded-Groups"

    def __post_init__(self) -> None:
        if reserved := [name for name in self.users | self.groups if name.startswith("system:")]:
            raise ValueError(f"{reserved[0]} belongs to Kubernetes itself, and is never impersonated")


class Settings(Struct, frozen=True, rename="camel"):
    sign_in: Literal["token", "proxyToken", "proxyHeaders"] = "token"
    sign_out_url: str = ""
    impersonate: Impersonation = Impersonation()
    path_prefix: str = ""
    cache_megabytes: int = 1024
    namespaces: tuple[str, ...] = ()
    port: int = 8080
