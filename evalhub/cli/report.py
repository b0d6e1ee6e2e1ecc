"""A campaign's report, for the terminal."""

from typing import Any

from rich.table import Table

from evalhub.cli.terminal import console, harmless
from evalhub.text import counted
from evalhub.wording import DASH, percent, span

MOST_CURVE_POINTS = 10


def print_report(report: dict[str, Any]) -> None:
    screen = console()
    screen.print(harmless(report["summary"]), style="bold", soft_wrap=True)
    screen.print()
    screen.print(harmless(f"{report['name']}, campaign {report['id']}, {report['status']}"), soft_wrap=True)
    screen.print(_figures(report))
    screen.print()
    screen.print(_counts(report))
    screen.print()


def _figures(report: dict[str, Any]) -> Table:
    k = report["k"]
    rows = [("Mean", report["mean"], "one try passes")]
    if k > 1:
        rows += [
            (f"pass^{k}", report["pass_hat"], f"all {k} tries pass"),
            (f"pass@{k}", report["pass_at"], f"at least one of {k} passes"),
            ("Consistency gap", report["gap"], f"mean − pass^{k}"),
        ]
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column()
    table.add_column(justify="right", style="bold")
    table.add_column("95% interval")
    table.add_column(style="dim")
    for name, estimate, meaning in rows:
        table.add_row(name, _value(estimate), span(estimate, 1), meaning)
    return table


def _counts(report: dict[str, Any]) -> Table:
    trials = report["trials"]
    table = Table.grid(padding=(0, 2))
    table.add_row(
        counted(report["tasks"], "task"),
        "{always:,} always pass, {flaky:,} flaky, {never:,} never pass".format_map(report["stability"]),
    )
    table.add_row(
        counted(trials["total"], "trial"),
        f"{trials['passed']:,} passed, {trials['failed']:,} failed, "
        f"{counted(trials['error'], 'error')}, {trials['unscored']:,} unscored",
    )
    if len(report["curve"]) > 1:
        points = report["curve"][:MOST_CURVE_POINTS]
        table.add_row(f"pass^1 to {points[-1]['k']}", "  ".join(_value(p["pass_hat"]) for p in points))
    return table


def _value(estimate: Any) -> str:
    return percent(estimate["value"], 1) if estimate else DASH
