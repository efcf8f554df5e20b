"""State that Python and kernels share, and the cache of compiled kernels."""

import copy
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import driftline
from driftline.errors import StoredStateError
from driftline.kernels.arrays import F32x2
from driftline.kernels.compiler import kernel
from driftline.kernels.numerics import Random
from driftline.kernels.state import State
from driftline.storage.envelope import deserialize, serialize
from driftline.storage.states import StoredState, pack, restore


class Ledger(State):
    count: int
    total: float
    touched: bool
    cells: F32x2
    random: Random
    notes: list[str]


@kernel
def add_up(ledger):
    for row in range(ledger.cells.shape[0]):
        for cell in ledger.cells[row]:
            ledger.total += cell
            ledger.count += 1
    ledger.touched = True
    ledger.random.position += 1


tables = arrays(np.int8, array_shapes(min_dims=2, max_dims=2, min_side=0))


@given(first=tables, second=tables)
def test_a_kernel_sees_what_python_set_and_python_sees_what_it_wrote(first, second):
    ledger = Ledger(cells=first)
    add_up(ledger)
    ledger.cells = second.T
    add_up(ledger)
    assert (ledger.count, ledger.total) == (first.size + second.size, first.sum() + second.sum())
    assert (ledger.touched, ledger.random.position) == (True, 2)


@given(cells=tables, notes=st.lists(st.text()))
def test_a_stored_or_copied_state_is_equal_and_separate(cells, notes):
    ledger = Ledger(count=3, cells=cells, notes=notes)
    before = serialize(pack(ledger))
    for twin in restore(Ledger(), deserialize(before, "It", StoredState)), copy.deepcopy(ledger):
        assert serialize(pack(twin)) == before
        add_up(twin)
        twin.cells[:] = 99
        assert serialize(pack(ledger)) == before


@given(st.data())
def test_no_damage_to_a_stored_state_passes_as_other_content(data):
    content = {"cells": bytes(range(200)) * 3}
    damaged = bytearray(serialize(content))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        opened = deserialize(bytes(damaged), "It")
    except StoredStateError:
        return
    assert opened == content


def test_kernels_are_cached_for_the_user_when_their_own_folder_cannot_be_written(tmp_path):
    (tmp_path / "__pycache__").write_text("a file in its place stops even root")
    script = tmp_path / "script.py"
    script.write_text(
        "from driftline.kernels.compiler import kernel\n"
        "@kernel\ndef twice(x):\n    return 2 * x\n"
        "print(twice(2), sum(twice.stats.cache_hits.values()))"
    )
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "home"), "NUMBA_CACHE_DIR": ""}

    def run():
        return subprocess.check_output([sys.executable, script], env=env, text=True).split()

    assert [run(), run()] == [["4", "0"], ["4", "1"]]
    script.write_text(script.read_text().replace("2 * x", "3 * x"))
    assert run() == ["6", "0"]


def test_a_kernel_is_recompiled_when_a_constant_anywhere_in_the_package_changes(tmp_path):
    package = Path(driftline.__file__).parent
    shutil.copytree(package, tmp_path / "driftline", ignore=shutil.ignore_patterns("__pycache__"))
    (script := tmp_path / "script.py").write_text(
        "from driftline.events.values import LONGEST_TEXT\n"
        "from driftline.kernels.compiler import kernel\n"
        "@kernel\ndef longest():\n    return LONGEST_TEXT\n"
        "print(longest())"
    )
    assert subprocess.check_output([sys.executable, script]) == b"200\n"
    values = tmp_path / "driftline/events/values.py"
    values.write_text(values.read_text().replace("LONGEST_TEXT = 200", "LONGEST_TEXT = 30"))
    assert subprocess.check_output([sys.executable, script]) == b"30\n"
