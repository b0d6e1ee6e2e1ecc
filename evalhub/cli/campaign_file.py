"""From a campaign's YAML file to a running campaign."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urljoin

from evalhub.cli.checkout import find_checkout
from evalhub.cli.rest import Hub, faults_of
from evalhub.errors import Refusal
from evalhub.files.yaml_text import load_yaml

GOLDEN_SUFFIXES = {".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".yaml", ".yml"}


class CampaignFile:
    """Reading it needs no server, so the faults that only this machine can see are found first."""

    def __init__(
        self,
        path: Path,
        *,
        agent_version: str | None = None,
        agent_url: str | None = None,
        relay: bool = False,
    ) -> None:
        self.path = path
        with faults_of(path):
            self.spec: dict[str, Any] = find_checkout(path.parent) | _read(
                path, "a campaign is a mapping with the keys name, golden_set and agent."
            )
            self._override_agent(version=agent_version, url=agent_url)
            self.golden_file = self._find_golden_file()
            self._read_environment_file()
            agent = self.spec["agent"] if isinstance(self.spec.get("agent"), dict) else {}
            if relay or agent.get("kind") == "python":
                self.spec["relay"] = True
            self.by_relay = self.spec.get("relay") is True
            self.secrets = self._take_keys(agent)

    def start(self, hub: Hub, **read_choices: str | None) -> int:
        """The golden set, its files and the keys go with the campaign, so a refusal leaves nothing stored."""

        def send(ask_for_files: bool, attachments: Path | None = None) -> Any:
            settings = {"campaign": self.spec, "secrets": self.secrets, "ask_for_files": ask_for_files}
            files = {"file": self.golden_file, "attachments": attachments}
            return hub.post_form(
                "campaigns/upload/", {"settings": json.dumps(settings), **read_choices, **files}
            )

        with faults_of(self.path), TemporaryDirectory() as scratch:
            answer = send(ask_for_files=True)
            if self.golden_file and "files" in answer:
                from evalhub.cli.attachments import check_named, pack_attachments  # Slow to import.

                check_named(self.golden_file, answer, read_choices.get("encoding"))
                packed = pack_attachments(self.golden_file, answer["files"], Path(scratch))
                answer = send(ask_for_files=False, attachments=packed)
        return int(answer["id"])

    def _override_agent(self, **overrides: str | None) -> None:
        given = {key: value for key, value in overrides.items() if value is not None}
        if given and isinstance(self.spec.get("agent"), str):
            self.spec["agent"] = {"name": self.spec["agent"]}
        if isinstance(self.spec.get("agent"), dict):
            self.spec["agent"] |= given

    def _find_golden_file(self) -> Path | None:
        name = self.spec.get("golden_set")
        if not isinstance(name, str):
            return None
        file = self.path.parent / name
        if file.is_file():
            self.spec["golden_set"] = file.stem
            return file
        if file.suffix.lower() in GOLDEN_SUFFIXES:
            raise Refusal(f"golden_set: there is no file {file}.")
        return None

    def _read_environment_file(self) -> None:
        name = self.spec.get("environment")
        if not isinstance(name, str):
            return
        file = self.path.parent / name
        if file.is_file():
            try:
                definition = _read(file, "an environment is a mapping with collections and tools, or a url.")
            except Refusal as refusal:
                raise Refusal(f"environment: in {file.name}, {refusal}") from None
            self.spec["environment"] = {"name": file.stem} | definition
        elif file.suffix.lower() in (".yaml", ".yml", ".json"):
            raise Refusal(f"environment: there is no file {file}.")

    def _take_keys(self, agent: dict[str, Any]) -> list[dict[str, str]]:
        """The keys to store. Those of a relayed agent stay here."""
        graders = [self.spec[key] for key in ("judges", "checks") if isinstance(self.spec.get(key), list)]
        graders.append(
            [self.spec.get(key) for key in ("environment", "policy_judge", "claim_judge", "simulated_user")]
        )
        shared = [self._take_key(e) for e in _with_keys([one for some in graders for one in some])]
        own = [self._take_key(endpoint) for endpoint in _with_keys([agent])]
        if self.by_relay:
            return shared
        return shared + [key | {"url": urljoin(str(agent.get("url", "")), str(key["url"]))} for key in own]

    def _take_key(self, endpoint: dict[str, Any]) -> dict[str, str]:
        name = str(endpoint.pop("api_key_env"))
        if "secret" in endpoint:
            raise Refusal("give api_key_env or secret, not both.")
        if not name.isidentifier():  # Perhaps the key itself, so it is not quoted.
            raise Refusal("api_key_env must be the name of an environment variable, such as MY_KEY.")
        if not os.environ.get(name, "").strip():
            raise Refusal(f"api_key_env: the environment variable {name} is not set.")
        if "url" not in endpoint:
            raise Refusal("api_key_env needs a url beside it: a key is stored for one address.")
        endpoint["secret"] = name
        return {"name": name, "value": os.environ[name], "url": endpoint["url"]}


def _with_keys(endpoints: list[Any]) -> list[dict[str, Any]]:
    parts = [e.get(part) for e in endpoints if isinstance(e, dict) for part in ("oauth", "reset")]
    # A YAML alias can put one mapping in two places.
    return list({id(e): e for e in endpoints + parts if isinstance(e, dict) and "api_key_env" in e}.values())


def _read(path: Path, shape: str) -> dict[str, Any]:
    try:
        spec = load_yaml(path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise Refusal("this is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(spec, dict):
        raise Refusal(shape)
    return spec
