"""The ids of what the demo has loaded so far."""

from pathlib import Path
from typing import Any

from evalhub.datadir import data_dir
from evalhub.text import dump_json, load_json


def _file() -> Path:
    return data_dir() / "demo.json"


def remembered() -> dict[str, Any]:
    return dict(load_json(_file().read_bytes())) if _file().exists() else {}


def remember(**found: Any) -> None:
    draft = _file().with_suffix(".draft")  # Pages read the file while the demo loads.
    draft.write_text(dump_json(remembered() | found))
    draft.replace(_file())
