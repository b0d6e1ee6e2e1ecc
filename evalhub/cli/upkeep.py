"""`evalhub backup`, `restore` and `rotate-key`. Each imports Django itself: others start without it."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import click

from evalhub.cli.locks import lock
from evalhub.cli.terminal import tell
from evalhub.datadir import data_dir, new_key, replacing, write_keys
from evalhub.errors import Refusal
from evalhub.text import counted


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
def backup(file: Path) -> None:
    """Write all data to FILE, or with - to standard output. The server may be running."""
    from evalhub.cli.project import django_project

    with _destination(file) as output, django_project():
        manifest = import_module("evalhub.operations.backup").write_backup(output)
    tell(f"Backed up {counted(manifest.rows, 'row')}, as of {manifest.made_at}.")
    if manifest.keys:
        tell("The backup holds the key to the teams' secrets. Keep it as safe as they are.")
    else:
        tell("It does not hold EVALHUB_SECRET_KEY, which the secrets in it need. Keep that too.")


@contextmanager
def _destination(file: Path) -> Iterator[IO[bytes]]:
    from evalhub.operations.archive import is_backup

    if str(file) == "-":
        if sys.stdout.isatty():
            raise Refusal("A backup is not text. Send it to a file or a pipe.")
        yield sys.stdout.buffer
        sys.stdout.flush()
        return
    if not file.parent.is_dir():
        raise Refusal(f"There is no folder {file.parent}.")
    if file.exists() and not (file.is_file() and (not file.stat().st_size or is_backup(file))):
        raise Refusal(f"{file} exists and is not a backup, so it is not replaced. Choose another name.")
    with replacing(file.resolve()) as draft:
        yield draft


@click.command()
@click.argument("file", type=click.File("rb"))
def restore(file: IO[bytes]) -> None:
    """Fill an empty database or data folder from a backup in FILE, or with - on standard input."""
    from evalhub.cli.project import django_project, migration_lock
    from evalhub.operations.archive import Backup

    with ExitStack() as parts:
        name = file.name
        if not file.seekable():
            pipe, file = file, parts.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        source = Backup(file, name)
        parts.enter_context(_stack_stopped("Restore into a new data folder (EVALHUB_DATA_DIR)."))
        with django_project(), migration_lock():
            resealed = import_module("evalhub.operations.restore").restore_backup(source)
    tell(f"Restored {counted(source.manifest.rows, 'row')}, as of {source.manifest.made_at}.")
    if resealed.unreadable:
        tell(f"Warning: {_unreadable(resealed)}")


@click.command("rotate-key")
def rotate_key() -> None:
    """Encrypt all secrets anew: under EVALHUB_SECRET_KEY, or in embedded mode under a newly made key."""
    from django.conf import settings

    from evalhub.cli.project import django_project, migrate

    with _stack_stopped("Stop it first."), django_project():
        migrate()
        if old := settings.FOLDER_KEYS:
            settings.SECRET_KEY = new_key()
            write_keys([settings.SECRET_KEY, *old])  # Whenever this stops, the folder opens every secret.
        resealed = import_module("evalhub.operations.rotation").reseal_all(old)
        if old:
            _make_durable()
            write_keys([settings.SECRET_KEY])
    tell(f"Encrypted {counted(resealed.done, 'secret')} under the {'new' if old else 'current'} key.")
    if resealed.unreadable:
        raise Refusal(_unreadable(resealed))
    if os.environ.get("EVALHUB_OLD_SECRET_KEY"):
        tell("Nothing in the database needs EVALHUB_OLD_SECRET_KEY any more. Backups made before now do.")


def _make_durable() -> None:
    """SQLite is set to leave its last commits to the system, where a power cut could undo them."""
    from django.db import connection

    connection.cursor().execute("PRAGMA wal_checkpoint(FULL)")


def _unreadable(resealed: Any) -> str:
    return (
        f"No key here opens {counted(resealed.unreadable, 'secret')}. Set EVALHUB_OLD_SECRET_KEY to the key "
        "that was in use before and run `evalhub rotate-key`, or else save them again."
    )


@contextmanager
def _stack_stopped(advice: str) -> Iterator[None]:
    if os.environ.get("DATABASE_URL"):
        yield
        return
    with lock("stack", patience=0.3) as taken:
        if not taken:
            raise Refusal(f"EvalHub is running in {data_dir()}. {advice}")
        yield


COMMANDS = [backup, restore, rotate_key]
