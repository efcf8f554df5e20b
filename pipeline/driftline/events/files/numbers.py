"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable

from driftline.events.values import as_number

_CURRENCY = "[$€£¥₹]"
_FORMATTED = re.compile(
    rf"(?P<before>[-+(]?) ?{_CURRENCY}? ?(?P<inside>-?)(?P<digits>[\d.,' ]*\d)"
    rf"(?P<exponent>[eE][-+]?\d+)? ?(?:{_CURRENCY}|%)?(?P<after>[-)]?)"
)
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:[{other}' ]\d{{2,3}})*[{other}' ]\d{{3}})([{mark}]\d+)?"
    )
    for mark, other in (".,", ",.")
}
_LONGEST = 64
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})


def plain_number(text: str, decimal: str) -> str | None:
    """The number in Python's spelling, or None if `text` is none with that decimal mark.

    >>> [plain_number(text, ",") for text in ("12,5", "1.234,5", "(1 234)", "7 %", "12.5")]
    ['12.5', '1234.5', '-1234', '7', None]
    """
    if text.isascii() and (decimal == "." or "." not in text) and as_number(text) is not None:
        return text
    if len(text) > _LONGEST:
        return None
    parts = _FORMATTED.fullmatch(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY))
    if parts is None or (parts["before"] == "(") != (parts["after"] == ")"):
        return None
    if (digits := _DIGITS[decimal].fullmatch(parts["digits"])) is None:
        return None
    negative = parts["before"] in ("-", "(") or parts["inside"] or parts["after"]
    whole, fraction = re.sub(r"\D", "", digits[1]), (digits[2] or "").replace(",", ".")
    return f"{'-' if negative else ''}{whole or 0}{fraction}{parts['exponent'] or ''}"


def infer_decimal_mark(cells: Iterable[str]) -> tuple[str | None, str | None]:
    """The decimal mark that the cells show, if any, and a cell that either mark would read."""
    votes, ambiguous = {".": 0, ",": 0}, None
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in votes if plain_number(cell, mark) is not None]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks:
                ambiguous = ambiguous or cell
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None, ambiguous
