"""Notes on a backtest's input: likely mistakes that would otherwise go unnoticed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches

import numpy as np

from driftline.config import Config
from driftline.errors import suggest
from driftline.events.fields import Selection, unmatched
from driftline.events.files.base import DataFile
from driftline.events.rows import Rows
from driftline.events.values import LONGEST_TEXT, as_text, category_name, class_name, measure

_MOST_SPELLINGS = 4096
_MOST_LISTED = 5
_PUNCTUATION = re.compile(r"""^['"]+|[\s.,;:!'"]+$|(?<=[^\W\d])[\s_-]+(?=[^\W\d])""")
"""At the ends and between words. A sign, as in `A+` or `-1`, makes another class."""


class InputNotes:
    """Watches the rows on their way to the engine."""

    def __init__(self, file: DataFile, config: Config) -> None:
        self._file, self._config = file, config
        self._sources = set(config.features.sources)
        self.filled: set[str] = set()
        """The features that have had a value."""
        self._spellings: dict[str, set[str]] = defaultdict(set)

    def watch(self, batches: Iterable[Rows]) -> Iterator[Rows]:
        for rows in batches:
            if rows.labels and self._config.events.label:
                self._add_texts(self._config.events.label, rows.labels.values)
            for name, column in rows.columns.items():
                texts = column.texts.values if column.texts else []
                if name not in self._sources:
                    self._add_texts(name, texts)
                if name not in self.filled and (
                    any(map(str.strip, texts))
                    or (column.numbers is not None and np.isfinite(column.numbers).any())
                ):
                    self.filled.add(name)
            yield rows

    def sentences(self, classes: Mapping[str, str]) -> list[str]:
        """`classes` holds the spelling of each class by its name."""
        return [
            *self._on_config(classes),
            *self._on_columns(),
            *list(self._on_letter_case())[:_MOST_LISTED],
            *list(_on_similar_classes(classes))[:_MOST_LISTED],
        ]

    def _add_texts(self, name: str, values: list[object]) -> None:
        if values and len(known := self._spellings[name]) < _MOST_SPELLINGS:
            known.update(
                v.strip()[:LONGEST_TEXT] for v in values[:_MOST_SPELLINGS] if type(v) is str
            )

    def _on_config(self, classes: Mapping[str, str]) -> Iterator[str]:
        file, positive = self._file, self._config.decision.positive
        for setting, pattern in unmatched(self._config, file.names):
            hint = suggest(pattern, file.names)
            yield f"{setting}: {file.path.name} has no {pattern!r}. {hint}"
        if positive is not None and classes and (name := class_name(positive)) not in classes:
            (nearest,) = get_close_matches(name or "", classes, n=1, cutoff=0)
            yield (
                f"decision.positive: no label is {as_text(positive)!r}, so every score is 0. "
                f"The nearest class is {classes[nearest]!r}."
            )

    def _on_columns(self) -> Iterator[str]:
        file, features = self._file, Selection.of(self._config.events_input)
        used = [name for name in file.names if name in features and name not in file.unwanted]
        if empty := [repr(name) for name in used if name not in self.filled]:
            more = f" and {len(empty) - _MOST_LISTED:,} more" * (len(empty) > _MOST_LISTED)
            yield f"Empty in every row, so not used: {', '.join(empty[:_MOST_LISTED])}{more}."
        for name in filter(used.__contains__, file.index_columns):
            yield f"{name!r} is a row index, and may leak the label. Add it to events.exclude."

    def _on_letter_case(self) -> Iterator[str]:
        for name, spellings in self._spellings.items():
            words = (
                t for t in spellings if measure(t) is None and t.lower() not in ("true", "false")
            )
            for first, second in _alike(words, category_name)[:1]:
                kind = "class" if name == self._config.events.label else "category"
                yield (
                    f"{first!r} and {second!r} in {name!r} are one {kind}, since letter case and "
                    "Unicode form are ignored. If they differ, rename one."
                )


def _on_similar_classes(classes: Mapping[str, str]) -> Iterator[str]:
    for first, second in _alike(classes, lambda name: _PUNCTUATION.sub("", name) or name):
        yield (
            f"The labels {classes[first]!r} and {classes[second]!r} are two classes, and differ "
            "only in punctuation. If they mean the same, write them alike."
        )


def _alike(texts: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    """Two texts of each group that shares a key."""
    groups = defaultdict(list)
    for text in sorted(texts):
        groups[key(text)].append(text)
    return [group[:2] for group in groups.values() if len(group) > 1]
