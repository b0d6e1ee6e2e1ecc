"""Excel workbooks."""

import datetime
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import IO, Any

from evalhub.errors import Refusal
from evalhub.files.archives import Archive
from evalhub.files.cells import unprotect
from evalhub.files.limits import MAX_WORKBOOK_BYTES
from evalhub.files.table import HEAD_ROWS, Row, Table, find_header, grid_records
from evalhub.schema import unknown
from evalhub.text import shorten, storable

_LAST_ROW = 1_048_576
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|FFF[EF])_")  # How a workbook spells what XML cannot hold.

# Styles and extensions that the library skips don't touch the values.
warnings.filterwarnings("ignore", module="openpyxl")


def read_workbook(file: IO[bytes], names: Collection[str], sheet: str | None) -> Table:
    if not any(name.startswith("xl/") for name in Archive(file, MAX_WORKBOOK_BYTES).names):
        raise Refusal(
            "The file is an archive, but not an xlsx workbook. Unpack it, or save it as xlsx or CSV."
        )
    book = _Workbook(file)
    with _reading():
        states = {page.title: page.sheet_state for page in book.formulas.worksheets}
    if not states:
        raise Refusal("The workbook has no sheet with cells.")
    if sheet and sheet not in states:
        raise Refusal(f"The workbook has an {unknown('sheet', sheet, states)}")
    choices = [sheet] if sheet else [name for name in states if states[name] == "visible"] or list(states)
    headers = {
        name: find_header(list(islice(book.rows(name, calculated=False), HEAD_ROWS)), names)
        for name in choices
    }
    sheet = max(headers, key=lambda name: (min(headers[name].known, 2), min(headers[name].width, 2)))
    return Table(grid_records(book.rows(sheet), headers[sheet]), True, sheet=sheet, sheets=list(states))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # The library raises whatever its zip and XML parsers do.
        raise Refusal(f"The workbook is damaged ({shorten(str(error))}). Save it again.") from None


class _Workbook:
    """The library shows formulas or their values, and only both tell a missing value from an empty cell."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    @cached_property
    def formulas(self) -> Any:
        return self.load(data_only=False)

    @cached_property
    def values(self) -> Any:
        return self.load(data_only=True)

    def load(self, *, data_only: bool) -> Any:
        import openpyxl  # Slow to import.

        return openpyxl.load_workbook(self.file, read_only=True, data_only=data_only, keep_links=False)

    def rows(self, sheet: str, *, calculated: bool = True) -> Iterator[Row]:
        stored = None
        with _reading():
            for number, cells in _cells(self.formulas[sheet]):
                formulas = [at for at, cell in enumerate(cells) if cell.data_type == "f"]
                if formulas and calculated:
                    stored = stored or _cells(self.values[sheet])
                    cells = next(row for its_number, row in stored if its_number == number)
                    for cell in (cells[at] for at in formulas):
                        if cell.value is None and cell.data_type == "n":
                            raise Refusal(
                                f"Cell {cell.coordinate} holds a formula that was never calculated. "
                                "Open the workbook in a spreadsheet program and save it."
                            )
                yield [_text(cell) for cell in cells]


def _cells(page: Any) -> Iterator[tuple[int, Any]]:
    page.reset_dimensions()  # Some programs record a wrong size, which would cut the table.
    return enumerate(islice(page.iter_rows(), _LAST_ROW), 1)


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case str():
            return unprotect(storable(_ESCAPE.sub(lambda code: chr(int(code[1], 16)), value)), formulas=False)
        case bool():
            return str(value).upper()
        case int() if re.fullmatch("0+", cell.number_format or ""):
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{value:.15g}"  # The digits that a spreadsheet shows.
        case datetime.datetime():
            return value.isoformat().removesuffix("T00:00:00")
    return str(value)
