"""The files that a golden set's tasks name, found beside its file."""

from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from evalhub.cli.rest import faults_of
from evalhub.files.archives import Archive
from evalhub.files.limits import MAX_FILE_BYTES


def pack_attachments(sheet: Path, names: list[str], scratch: Path) -> Path:
    """One zip of those that are here, loose or in a zip."""
    folder, packed = sheet.parent.resolve(), scratch / "attachments-for-evalhub.zip"
    loose = {name: path for name in names if (path := find_file(name, folder, sheet.stem))}
    wanted = {PurePosixPath(name).name for name in names if name not in loose}
    with ZipFile(packed, "w", strict_timestamps=False) as archive:
        for name, path in loose.items():
            archive.write(path, name)
        own = folder / f"{sheet.stem}.zip"
        for path in ([own] if own.is_file() else sorted(folder.glob("*.zip"))) if wanted else ():
            with path.open("rb") as file, faults_of(path):
                theirs = Archive(file, MAX_FILE_BYTES)
                for member in theirs.names:
                    if PurePosixPath(member).name in wanted:
                        archive.writestr(member, theirs.read(member))
    return packed


def find_file(name: str, folder: Path, stem: str) -> Path | None:
    """A golden set may come from anyone, so no name leads out of its folder or to a hidden file."""
    for place in ("", stem, "files", "attachments"):
        path = (folder / place / name).resolve()
        inside = path.relative_to(folder).parts if path.is_relative_to(folder) else ("..",)
        if not any(part.startswith(".") for part in inside) and path.is_file():
            return path
    return None
