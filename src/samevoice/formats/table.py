"""The one reader of text tables, and the one writer of CSV.

Every cell is read as text, so that ids such as `007` and `NA` stay as they are. The separator and the header row
are found from the first lines. Polars reads a regular file; any other is split line by line.
"""

import gzip
import io
import logging
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import polars as pl

from samevoice.arrays import Floats, Ints
from samevoice.errors import InputError, about
from samevoice.formats.cells import SEPARATORS, SPACES, SPACES_OUTSIDE_PATHS, Row, split_rows
from samevoice.formats.output import PathLike, replacing

#: For each column, the other names that a header may give it.
Aliases: TypeAlias = Mapping[str, Sequence[str]]
#: Whether some cells make sense as a row of data.
Fits: TypeAlias = Callable[[list[str]], bool]

MAX_BYTES = 4 << 30
MAX_ROWS = 100_000_000
MAX_COLUMNS = 1000
#: The layout is found from this much of the file, which must hold a whole line.
HEAD_BYTES = 1 << 20
_HEAD_ROWS = 100
_CHUNK_ROWS = 100_000
_LINE = "\0line"
#: How a cell starts that a spreadsheet would run.
_FORMULA = r"'*\s*[-=+@]"

NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
COMMON_ALIASES: Aliases = {
    "path": ("file", "filename", "filepath", "audio", "audiopath", "wav", "wavpath"),
    "id": ("utt", "uttid", "utterance", "utteranceid", "recording", "recordingid", "segment", "segmentid"),
    "speaker": ("spk", "spkid", "speakerid", "speakername", "subject", "subjectid", "clientid"),
    "session": ("sessionid",),
    "sex": ("gender",),
    "model": ("modelid",),
}


@dataclass(frozen=True)
class Table:
    """Rows of text, with null for an empty cell. Columns have lower-case names, or "1", "2"... without a header."""

    path: PathLike
    rows: pl.DataFrame
    lines: pl.Series
    has_header: bool

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return column in self.rows.columns

    def renamed(self, names: Mapping[str, str]) -> "Table":
        return replace(self, rows=self.rows.rename(dict(names)))

    def take(self, rows: Ints) -> "Table":
        return replace(self, rows=self.rows[rows], lines=self.lines.gather(rows))

    def error(self, row: int, problem: str) -> InputError:
        """An error that names the file and the line of a row."""
        return InputError(f"{self.path}: line {self.lines[int(row)]} {problem}")

    def require(self, *columns: str) -> None:
        for column in columns:
            if column not in self:
                found = (
                    f"its columns are {', '.join(self.rows.columns):.200}" if self.has_header else "it has no header"
                )
                raise InputError(f"{self.path}: has no column `{column}` ({found}); name one so in a header row")

    def text(self, column: str) -> pl.Series:
        """A column that every row must fill."""
        self.require(column)
        cells = self.rows[column]
        if cells.has_nulls():
            raise self.error(cells.is_null().arg_true()[0], f"has no {column}; fill it in or remove the line")
        return cells

    def numbers(self, column: str) -> Floats:
        """A column of finite numbers, with decimal points or decimal commas."""
        cells = self.text(column)
        values = cells.cast(pl.Float64, strict=False)
        if values.has_nulls():
            marks = ["\u2212"] if cells.str.contains(".", literal=True).any() else ["\u2212", ","]
            values = cells.str.replace_many(marks, ["-", "."][: len(marks)]).cast(pl.Float64, strict=False)
        for row in (~values.is_finite()).fill_null(True).arg_true().head(1):
            mend = "use one decimal mark throughout" if "," in cells[row] else "give a finite number"
            raise self.error(row, f"has {cells[row]!r:.60} as its {column}; {mend}")
        return values.to_numpy()


@dataclass(frozen=True)
class _Layout:
    separator: str
    head: list[Row]
    #: Where in `head` the data starts, and the header just above it, if there is one.
    start: int
    header: list[str] | None
    width: int
    merit: tuple[bool, float, float]


def read_table(path: PathLike, columns: Sequence[str], *, optional: Sequence[str] = ()) -> Table:
    """A table in which every row fills `columns`. Without a header, they come in this order, and then `optional`."""
    names = [*columns, *optional]
    aliases = {name: COMMON_ALIASES.get(name, ()) for name in names}
    table = read_any_table(path, aliases, lambda cells: len(columns) <= len(cells) <= len(names))
    if not table.has_header:
        if not len(columns) <= table.rows.width <= len(names):
            raise table.error(
                0,
                f"has {table.rows.width} cells and is not a header; give the columns {', '.join(columns)}, "
                "or name them in a header row, and quote any cell that holds a space",
            )
        table = table.renamed(dict(zip(table.rows.columns, names, strict=False)))
    for column in columns:
        table.text(column)
    return table


def read_mapping(path: PathLike) -> dict[str, str]:
    """Two columns, such as Kaldi's `utt2spk`: each id and its one value. With a header, ids are `id` or `path`."""
    table = read_any_table(path, COMMON_ALIASES, lambda cells: len(cells) == 2)
    names = table.rows.columns
    ids = [name for name in ("id", "path") if name in table]
    if ids and (values := [name for name in ("speaker", "model") if name in table]):
        names = [ids[0], values[0]]
    if len(names) != 2:
        raise table.error(0, f"has {len(names)} cells; give an id and its value, and quote any that holds a space")
    if not table.has_header:
        table, names = table.renamed({"1": "id", "2": "value"}), ["id", "value"]
    mapping: dict[str, str] = {}
    for row, (key, value) in enumerate(zip(*(table.text(name).to_list() for name in names), strict=True)):
        if mapping.setdefault(key, value) != value:
            raise table.error(row, f"gives {key} as {value}, but an earlier line as {mapping[key]}; keep one of them")
    return mapping


def read_groups(path: PathLike) -> dict[str, list[str]]:
    """A name and its ids on each line, such as Kaldi's `spk2utt`. A name may have several lines."""
    data = _read_bytes(path)
    layout = _find_layout(path, data, COMMON_ALIASES, lambda cells: len(cells) > 1, ragged=True)
    header = layout.header or []
    named = [header.index(name) for name in ("model", "speaker") if name in header][:1]
    listed = [header.index(name) for name in ("id", "path") if name in header][:1]
    groups: dict[str, list[str]] = {}
    with about(path):
        for line, cells in islice(split_rows(_decode(data), layout.separator), layout.start, None):
            if named and listed and len(cells) <= len(header):
                cells = [cells[at] if at < len(cells) else "" for at in named + listed]
            if not (cells[0] and any(cells[1:])):
                raise InputError(f"line {line} lacks a name or its recordings; fill it in or remove the line")
            groups.setdefault(cells[0], []).extend(filter(None, cells[1:]))
    return groups


def read_any_table(path: PathLike, aliases: Aliases, fits: Fits) -> Table:
    """A table whose columns the caller will sort out. The header is the first row with two names in `aliases`."""
    data = _read_bytes(path)
    layout = _find_layout(path, data, aliases, fits)
    with about(path):
        rows = _read_regular(data, layout)
        if rows is None:
            rows = _read_irregular(data, layout)
    lines = rows.drop_in_place(_LINE)
    if layout.header:
        if b"'" in data:
            rows = rows.select(pl.all().str.replace(f"^'({_FORMULA})", "$1"))
        rows.columns = layout.header
    return Table(path, rows, lines, layout.header is not None)


def _read_bytes(path: PathLike) -> bytes:
    try:
        with Path(path).open("rb") as file:
            if Path(path).stat().st_size > MAX_BYTES:
                raise _too_large(path)
            zipped = file.peek(2)[:2] == b"\x1f\x8b"
            data = _read_text_stream(path, gzip.GzipFile(fileobj=file) if zipped else file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is a damaged or cut-short gzip file; copy it again") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); give the path of a text table") from error
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _read_text_stream(path: PathLike, stream: IO[bytes] | gzip.GzipFile) -> bytes:
    head = stream.read(HEAD_BYTES)
    if b"\0" in head:
        raise InputError(f"{path}: is not UTF-8 text (it may be UTF-16 or a workbook); save it as CSV in UTF-8")
    if len(head) == HEAD_BYTES and not re.search(rb"\S[^\S\r\n]{0,1000}[\r\n]", head):
        raise InputError(f"{path}: has no row in its first {HEAD_BYTES >> 20} MiB; give a table with one row a line")
    parts = [head.removeprefix(b"\xef\xbb\xbf")]
    while part := stream.read(64 * HEAD_BYTES):
        parts.append(part)
        if sum(map(len, parts)) > MAX_BYTES:
            raise _too_large(path)
    data = b"".join(parts)
    if len(data) > MAX_ROWS and data.count(b"\n") > MAX_ROWS:
        raise _too_large(path)
    return data


def _too_large(path: PathLike) -> InputError:
    return InputError(f"{path}: is over the limit of {MAX_BYTES >> 30} GiB or {MAX_ROWS:,} lines; split it")


def _decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text; save the file as UTF-8") from error


def _find_layout(path: PathLike, data: bytes, aliases: Aliases, fits: Fits, *, ragged: bool = False) -> _Layout:
    """The separator under which the first rows have a header, make most sense, and are most alike in width."""
    known, layouts, problems = _known_names(aliases), [], []
    with about(path):
        text = _decode(data if len(data) <= HEAD_BYTES else data[: data.rfind(b"\n", 0, HEAD_BYTES) + 1])
        for separator in SEPARATORS:
            try:
                if head := list(islice(split_rows(text, separator), _HEAD_ROWS)):
                    layouts.append(_lay_out(separator, head, known, fits, ragged))
            except InputError as problem:
                problems.append(problem)
        best = max(layouts, key=lambda layout: layout.merit, default=None)
        if problems and (best is None or best.merit[1] < 0.5):
            raise problems[0]
        if best is None or best.start == len(best.head):
            raise InputError("has no rows; give a list with at least one")
        if best.width > MAX_COLUMNS and not ragged:
            raise InputError(f"has {best.width} columns; give at most {MAX_COLUMNS}, with one item a line")
        for name, count in Counter(best.header or ()).most_common(1):
            if count > 1:
                raise InputError(f"has {count} columns named `{name}`; rename all but one")
    for line, cells in best.head[: best.start - bool(best.header)]:
        if not best.header or (fits(cells) and len(cells) == best.width):
            logging.getLogger(__name__).warning("%s: line %d is taken as a title and not read", path, line)
    return best


def _lay_out(separator: str, head: list[Row], known: dict[str, str], fits: Fits, ragged: bool) -> _Layout:
    rows = [cells for _, cells in head]
    usual = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    start, header = _find_header(rows, usual, known, fits, spaced=separator.startswith(SPACES))
    body = rows[start:]
    widths = [len(cells) for cells in body]
    width = max(len(header), usual) if header else usual if separator.startswith(SPACES) else max([usual, *widths])
    if header and usual == len(header) + 1 and len({cells[0] for cells in body}) == len(body):
        header = ["", *header]  # R leaves its column of row names out of the header
    if header:
        header = _column_names(header, known)
        width = len(header)
    regular = [cells for cells in body if len(cells) > 1 and (ragged or len(cells) == usual)]
    sensible = len(regular) if header else sum(map(fits, regular))
    merit = header is not None, sensible / max(len(body), 1), len(regular) / max(len(body), 1)
    return _Layout(separator, head, start, header, width, merit)


def _find_header(
    rows: list[list[str]], usual: int, known: dict[str, str], fits: Fits, *, spaced: bool
) -> tuple[int, list[str] | None]:
    """Where the data starts, and the header's cells if there is a header."""
    for at, row in enumerate(rows):
        cells = row[1:] if row[0] == "#" else [row[0].lstrip("# "), *row[1:]]
        names = {known[bare] for cell in cells if (bare := _bare(cell)) in known}
        if not names or any(map(NUMBER.fullmatch, cells)) or (spaced and len(cells) not in (usual, usual - 1)):
            continue
        # `utt1 utt2 target` is a trial, though each of its words could name a column.
        if len(names) > 1 and not (fits(cells) and all(re.search(r"\d", cell) for cell in cells[:2])):
            return at + 1, cells
        if not at and len(cells) == usual and not fits(cells) and any(map(fits, rows[1:2])):
            return 1, cells
    comments = (at for at, row in enumerate(rows) if not (row[0] == "#" or row[0].startswith("# ")))
    return next(comments, len(rows)), None


def _column_names(header: list[str], known: dict[str, str]) -> list[str]:
    """A known name goes to the column that has it, or else to the one with its most preferred alias."""
    names = [cell.lower() or str(at) for at, cell in enumerate(header, 1)]
    bare = [_bare(cell) for cell in header]
    for alias, name in known.items():
        if alias in bare and name not in names:
            names[bare.index(alias)] = name
    return names


def resolve(name: str, aliases: Aliases) -> str:
    """The column that a header's word stands for."""
    return _column_names([name], _known_names(aliases))[0]


def _known_names(aliases: Aliases) -> dict[str, str]:
    return {_bare(alias): name for name, others in aliases.items() for alias in (name, *others)}


def _bare(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def _read_regular(data: bytes, layout: _Layout) -> pl.DataFrame | None:
    """The rows through Polars, or None unless its reading is sure to be the same as `split_rows` would give."""
    separator, first = layout.separator, layout.head[layout.start][0]
    if separator == SPACES_OUTSIDE_PATHS or (separator == SPACES and b"\t" in data):
        return None
    names = [str(at) for at in range(1, layout.width + 1)]
    try:
        rows = pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=first - 1,
            schema=dict.fromkeys(names, pl.String),
            truncate_ragged_lines=False,
        )
    except pl.exceptions.PolarsError:
        return None
    quoted = b'"' in data
    if quoted and rows.select(pl.any_horizontal(pl.all().str.contains('["\n]').any())).item():
        return None
    if separator != SPACES and (
        quoted or any(pad in data for pad in (b" ", b"\xc2\xa0", b"\t".strip(separator.encode()) or b" "))
    ):
        rows = rows.select(pl.all().str.strip_chars().replace("", None))
    rows = rows.with_row_index(_LINE, first)
    if any(rows[name].has_nulls() for name in names):
        rows = rows.filter(pl.any_horizontal(pl.col(names).is_not_null()))
        if separator == SPACES and any(rows[name].has_nulls() for name in names):
            return None
    return rows


def _read_irregular(data: bytes, layout: _Layout) -> pl.DataFrame:
    text, width, spaced = _decode(data), layout.width, layout.separator.startswith(SPACES)
    rows = islice(split_rows(text, layout.separator), layout.start, None)
    schema = {_LINE: pl.UInt32} | {str(at): pl.String for at in range(1, width + 1)}
    chunks = []
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        for line, cells in chunk:
            if len(cells) != width and spaced:  # with spaces, a gap in a row cannot be told from a shift
                cells[:] = _respaced(line, cells, width)
            if len(cells) > width:
                raise _wrong_width(line, len(cells), width)
        padded = [(line, *(cell or None for cell in cells), *[None] * (width - len(cells))) for line, cells in chunk]
        chunks.append(pl.DataFrame(padded, schema=schema, orient="row"))
    return pl.concat(chunks, rechunk=True)


def _respaced(line: int, cells: list[str], width: int) -> list[str]:
    """A row of a space-separated list with the spaces inside its file names put back."""
    _, joined = next(split_rows(" ".join(cells), SPACES_OUTSIDE_PATHS), (line, []))
    if len(joined) != width or len(cells) < width:
        raise _wrong_width(line, len(cells), width)
    return joined


def _wrong_width(line: int, found: int, width: int) -> InputError:
    mend = "quote any cell that holds the separator" if found > width else "complete it"
    return InputError(
        f"line {line} has {found} cell{'s' * (found != 1)} where the others have {width}; {mend}, or remove the line"
    )


def write_csv(path: PathLike, rows: Iterable[Mapping[str, object]]) -> None:
    """Write rows under a header of their keys, as `write_table` does."""
    write_table(path, pl.DataFrame(list(rows), infer_schema_length=None, strict=False))


def write_table(path: PathLike, rows: pl.DataFrame) -> None:
    """Write CSV if the name ends in `.csv` or `.csv.gz`, else tab-separated text.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which the reader takes off again.
    """
    rows = rows.with_columns(_inert(pl.col(pl.String)))
    rows.columns = pl.select(_inert(pl.lit(pl.Series(rows.columns, dtype=pl.String)))).to_series().to_list()
    commas = Path(path).name.lower().removesuffix(".gz").endswith(".csv")
    write_text_rows(path, rows, separator="," if commas else "\t")


def _inert(cells: pl.Expr) -> pl.Expr:
    formula = cells.str.contains(f"^{_FORMULA}") & ~cells.str.contains(f"(?i)^(?:{NUMBER.pattern})$")
    return pl.when(formula).then(cells.str.replace("^", "'")).otherwise(cells)


def write_text_rows(path: PathLike, rows: pl.DataFrame, **dialect: Any) -> None:
    """Write through Polars with its options in `dialect`, gzipped if the name ends in `.gz`."""
    with replacing(path) as draft, draft.open("wb") as file:
        zipped = Path(path).suffix == ".gz"
        with gzip.GzipFile("", "wb", 1, file, mtime=0) if zipped else nullcontext(file) as stream:
            for start in range(0, max(len(rows), 1), _CHUNK_ROWS):
                chunk = io.BytesIO()
                rows.slice(start, _CHUNK_ROWS).write_csv(
                    chunk, **dialect | ({"include_header": False} if start else {})
                )
                stream.write(chunk.getbuffer())
