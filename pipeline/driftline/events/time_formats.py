"""Dates as people and spreadsheets write them, which a sample of their column may settle."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from functools import partial
from itertools import product

from driftline.events.rows import Coded, Column

Reader = Callable[[str], datetime]

_DATES = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d.%m.%Y", "%d.%m.%y", "%Y.%m.%d", "%Y/%m/%d"),
    *("%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
    *("%a, %d %b %Y", "%A, %B %d, %Y"),
)
_CLOCKS = "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z"
_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SERIAL_DAYS = 32_874, 73_051
"""1990 to 2100, as spreadsheets count."""
_TRIED = 300


def _read(form: str, text: str) -> datetime:
    return datetime.strptime(text.strip().replace(" GMT", " +0000"), form)


def read_number(text: str) -> datetime:
    """YYYYMMDD, with or without the clock's digits, or a spreadsheet's day number."""
    if _SERIAL_DAYS[0] < float(text) < _SERIAL_DAYS[1]:
        return datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86_400))
    if len(text) not in _DIGITS or text[:2] not in ("19", "20"):
        raise ValueError(text)
    return _read(_DIGITS[len(text)], text)


def reads_all(reader: Reader, texts: Collection[str]) -> list[datetime] | None:
    try:
        return list(map(reader, texts))
    except ValueError:
        return None


def find_reader(texts: list[str]) -> Reader | None:
    """None if no spelling fits them all, or if the day and the month could be either way round.

    Of two that fit, one wins if the times are then at least ten times closer together.
    """
    texts = texts[:: max(len(texts) // _TRIED, 1)]
    readers: list[Reader] = [read_number]
    readers += [partial(_read, date + clock) for date, clock in product(_DATES, _CLOCKS)]
    found: dict[tuple[datetime, ...], Reader] = {}
    for reader in readers:
        if times := reads_all(reader, texts):
            found.setdefault(tuple(times), reader)
    ranked = sorted(found, key=lambda times: max(times) - min(times))
    spans = [max(times) - min(times) for times in ranked]
    is_settled = len(ranked) == 1 or (len(ranked) > 1 and spans[1] > 10 * spans[0])
    return found[ranked[0]] if is_settled else None


def as_iso(column: Column, reader: Reader) -> Column:
    """A cell that does not fit stays as it is."""
    texts = column.as_texts()
    moments = (reads_all(reader, [text]) for text in texts.values)
    spelt = [m[0].isoformat() if m else t for m, t in zip(moments, texts.values, strict=True)]
    return Column(texts=Coded(texts.codes, spelt))
