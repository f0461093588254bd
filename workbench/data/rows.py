"""Files and Python objects as rows: cells by column name, each row with its place for messages."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from workbench.data.cells import JSON, is_empty
from workbench.data.question import brief
from workbench.errors import InputError

MAX_BYTES = 250_000_000
MAX_ROWS = 1_000_000

_TEXT_COLUMNS = {"question", "prompt", "text", "sentence", "statement", "claim", "positive"}
_JSON_VALUE = re.compile(r"[^\s\ufeff]")


class Row(NamedTuple):
    place: str
    value: Any


class Cells(dict[str, Any]):
    """A row's cells by tidied column name. A repeated column is an error only if it is read."""

    def __init__(self, columns: Iterable[object], cells: Iterable[Any]) -> None:
        names, self._repeated = _tidy(tuple(columns))
        super().__init__(zip(names, cells, strict=False))

    def __getitem__(self, name: str) -> Any:
        if name in self._repeated:
            raise InputError(f"there is more than one column named {name}")
        return self.get(name)


@lru_cache(maxsize=64)
def _tidy(columns: tuple[object, ...]) -> tuple[tuple[str, ...], frozenset[str]]:
    names = tuple(re.sub(r"[\s_-]+", "_", str(each).strip("\ufeff").strip().lower()) for each in columns)
    return names, frozenset(name for name, count in Counter(names).items() if count > 1)


def _row(place: str, value: object) -> Row:
    return Row(place, Cells(value.keys(), value.values()) if isinstance(value, Mapping) else value)


def file_rows(path: Path) -> Iterator[Row]:
    """The rows of a file, by its ending."""
    try:
        if not path.is_file():
            raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
        if path.suffix.lower() not in _READERS:
            raise InputError(f"{path}: the name must end in one of {', '.join(_READERS)}")
        _check_size(path, path.stat().st_size)
        yield from _READERS[path.suffix.lower()](path)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}") from error


def object_rows(source: Any, name: str) -> Iterator[Row]:
    """The rows of a DataFrame, a Hugging Face dataset or a list."""
    if hasattr(source, "itertuples"):
        check_count(name, len(source))
        cells = source.astype(object).where(source.notna(), None)
        for index, *values in cells.itertuples(name=None):
            yield Row(f"{name}, index {index}", Cells(source.columns, values))
        return
    if isinstance(source, Mapping):
        raise InputError(f"expected rows, but got a mapping of {brief(list(source))}; pass one split or a list")
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise InputError(f"expected a name, a path, a DataFrame or a list, but got {brief(source)}")
    if isinstance(source, Sized):
        check_count(name, len(source))
    # A dataset stores a class label as its position among the names, where 0 may well mean true.
    classes = getattr((getattr(source, "features", None) or {}).get("label"), "names", None)
    for index, value in enumerate(source):
        if classes and value["label"] in range(len(classes)):
            value = {**value, "label": classes[value["label"]]}
        yield _row(f"{name}, index {index}", value)


def check_count(source: object, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{source} has more than the limit of {MAX_ROWS:,} rows")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES / 1e6:,.0f} MB")


def _text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the text isn't UTF-8; save the file as UTF-8") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: the text holds a NUL character; save the file as UTF-8")
    if path.suffix.lower() != ".json":
        check_count(path, text.count("\n") - 1)
    return text


def _json_rows(path: Path) -> Iterator[Row]:
    """One list, or objects one after another. The ending can't tell: CREAK's .json files are JSON Lines."""
    text = _text(path)
    line, start, end = 1, 0, 0
    while following := _JSON_VALUE.search(text, end):
        line += text.count("\n", start, following.start())
        first, start = end == 0, following.start()
        try:
            value, end = JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # An unclosed record is noticed only on the line after it.
            where = line if path.suffix.lower() != ".json" else error.lineno
            raise InputError(f"{path}, line {where}: not valid JSON ({error.msg})") from error
        except RecursionError as error:
            raise InputError(f"{path}, line {line}: the JSON is nested too deeply") from error
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
        if first and isinstance(value, list) and not _JSON_VALUE.search(text, end):
            check_count(path, len(value))
            yield from (_row(f"{path}, item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield _row(f"{path}, line {line}", value)


def _table_rows(path: Path) -> Iterator[Row]:
    """CSV or TSV. Rows are numbered as a spreadsheet shows them."""
    text = _text(path)
    header: list[str] = []
    number = 0
    try:
        reader = csv.reader(io.StringIO(text), delimiter=_delimiter(text), skipinitialspace=True, strict=True)
        for number, cells in enumerate(reader, 1):
            place = f"{path}, row {number}"
            if all(map(is_empty, cells)):
                continue
            if not header:
                header = cells
                if not _TEXT_COLUMNS.intersection(_tidy(tuple(header))[0]):
                    raise InputError(
                        f"{place}: the first row must be a header with a column such as question, statement "
                        f"or positive, but it holds {brief(header)}"
                    )
            elif cells == header:
                raise InputError(f"{place}: the header is repeated; remove this row")
            elif not all(map(is_empty, cells[len(header) :])):
                raise InputError(
                    f"{place}: {len(cells)} cells under a header of {len(header)}; "
                    f"put text that holds {reader.dialect.delimiter!r} in double quotes"
                )
            else:
                yield Row(place, Cells(header, cells + [""] * (len(header) - len(cells))))
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: {error}; check this row's double quotes") from error


def _delimiter(text: str) -> str:
    """The delimiter that stands beside the header's text column, or else a tab, which prose doesn't hold."""
    found = re.search(r"^.*\w.*$", text, re.MULTILINE)
    header = found.group().replace('"', "") if found else ""
    for delimiter in "\t;,":
        if delimiter in header and _TEXT_COLUMNS.intersection(_tidy(tuple(header.split(delimiter)))[0]):
            return delimiter
    return "\t"


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            check_count(path, file.metadata.num_rows)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            _check_size(path, sum(group.total_byte_size for group in groups))
            records = (record for batch in file.iter_batches(1024) for record in batch.to_pylist())
            yield from (_row(f"{path}, row {number}", record) for number, record in enumerate(records, 1))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} can't be read as Parquet: {' '.join(str(error).split())}") from error


_READERS: dict[str, Callable[[Path], Iterator[Row]]] = {
    ".json": _json_rows,
    ".jsonl": _json_rows,
    ".ndjson": _json_rows,
    ".csv": _table_rows,
    ".tsv": _table_rows,
    ".parquet": _parquet_rows,
}
