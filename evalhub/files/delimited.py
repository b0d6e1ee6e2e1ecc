"""CSV and its relatives."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from evalhub.errors import Refusal
from evalhub.files.cells import unprotect
from evalhub.files.decoding import TextFile
from evalhub.files.limits import MAX_RECORD_SIZE, too_large
from evalhub.files.table import HEAD_ROWS, Header, Row, Table, find_header, grid_records
from evalhub.text import storable

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # Never in storable text.
_EXCEL_HINT = re.compile(r"sep=.\s*", re.IGNORECASE)
_CODE_FENCE = re.compile(r"```\w*\s*")
_SPACES_AFTER_QUOTE = re.compile(r'(?<=[^",;\t|]") +(?=[\r\n]*\Z)')

csv.field_size_limit(MAX_RECORD_SIZE)


def read_delimited(text: TextFile, names: Collection[str]) -> Table:
    heads = {separator: _head(text, separator) for separator in _SEPARATORS}
    headers = {separator: find_header(head, names) for separator, head in heads.items()}
    separator = max(headers, key=lambda separator: _likelihood(headers[separator]))
    header = headers[separator]
    if header.width and len(heads[separator][header.position]) == 1:
        separator = _NO_SEPARATOR  # One column: its commas are text.
    return Table(grid_records(_rows(text, separator), header), is_grid=True, encoding=text.encoding)


def _likelihood(header: Header) -> tuple[int, int, int]:
    return header.known, header.width, -header.position


def _head(text: TextFile, separator: str) -> list[Row]:
    head = []
    # A wrong separator trips over the quotes; with the right one, reading the records says the same.
    with suppress(Refusal):
        for row in islice(_rows(text, separator, strict=False), HEAD_ROWS):
            head.append(row)
    return head


def _rows(text: TextFile, separator: str, *, strict: bool = True) -> Iterator[Row]:
    lines = (_SPACES_AFTER_QUOTE.sub("", line) if '" ' in line[-40:] else line for line in text.lines())
    reader = csv.reader(map(storable, lines), delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, row in enumerate(reader, 1):
            is_hint = number == 1 and _EXCEL_HINT.fullmatch(separator.join(row))
            is_fence = len(row) == 1 and _CODE_FENCE.fullmatch(row[0])
            yield [] if is_hint or is_fence else [unprotect(cell, formulas=True) for cell in row]
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_large(f"A cell in row {number + 1}", MAX_RECORD_SIZE) from None
        raise Refusal(
            f"Row {number + 1} has a double quote that is not closed at the end of its cell. "
            "Put the whole cell in double quotes, and double those inside it."
        ) from None
