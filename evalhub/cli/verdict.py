"""What a run leaves for a pipeline: its report with the gate, files for the CI system, an exit status."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalhub.cli.junit import junit_of
from evalhub.cli.markdown import markdown_of
from evalhub.cli.report import print_report
from evalhub.cli.rest import Hub
from evalhub.cli.terminal import print_json
from evalhub.errors import Refusal

INPUT_ENDINGS = {".yaml", ".yml", ".csv", ".tsv", ".xlsx", ".json", ".jsonl"}
EXIT_STATUS = {"met": 0, "failed": 1, "undecided": 3}


@dataclass
class Outputs:
    as_json: bool
    junit: Path | None
    markdown: Path | None

    def __post_init__(self) -> None:
        """An unwritable path is found before money is spent, and no old result can pass for new."""
        for path in filter(None, [self.junit, self.markdown]):
            if path.suffix.lower() in INPUT_ENDINGS and path.exists():
                raise Refusal(f"{path} looks like a campaign file or a golden set, so it is not overwritten.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"")

    def deliver(self, hub: Hub, state: dict[str, Any]) -> int:
        """Returns the gate's exit status."""
        path = f"campaigns/{state['id']}/"
        report, gate = hub.get_patiently(f"{path}report/"), hub.get_patiently(f"{path}gate/")
        if gate["rules"]:
            report["gate"] = gate
        if self.junit:
            self.junit.write_bytes(junit_of(report, hub.rows(f"{path}trials/"), state["url"]))
        if self.markdown:
            base = next((one["id"] for one in hub.rows(f"{path}history/") if one["id"] < state["id"]), None)
            comparison = base and hub.get_patiently(f"{path}compare/{base}/")
            self.markdown.write_text(markdown_of(report, state, comparison), encoding="utf-8")
        (print_json if self.as_json else print_report)(report)
        return EXIT_STATUS[gate["verdict"]] if gate["rules"] else 0
