"""Copies every version of a study's code between the archive and a folder, which is its form in an export."""

from pathlib import Path

from tunefork.client.remote import RemoteStudy
from tunefork.storage.archived_code import digests_among, file_name


def download(study: RemoteStudy, destination: Path) -> None:
    for digest in study.stored_code():
        (destination / file_name(digest)).write_bytes(study.ask_operator(f"code/{digest}"))


def upload(source: Path, study: RemoteStudy) -> None:
    """It can be done again."""
    for digest in set(digests_among(path.name for path in source.iterdir())) - set(study.stored_code()):
        study.ask_operator(f"code/{digest}", send=(source / file_name(digest)).read_bytes())
