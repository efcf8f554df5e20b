"""Upgrades of the states of IB3, IBLStreams and MRL."""

from driftline.storage.versions import Fields, upgrades


@upgrades("Ib3State", to=2)
def _rename_ib3(state: Fields) -> None:
    state.rename(accuracy_low="assured")


@upgrades("CaseBase", to=2)
def _rename_case_base(base: Fields) -> None:
    base.rename(arrival="born", mean_radius="usual_reach")
    base.drop("births", "ballots", "stripes")


@upgrades("MrlState", to=2)
def _rename_mrl(state: Fields) -> None:
    state.rename(small_share="trust")


@upgrades("MrlWindow", to=2)
def _rename_window(window: Fields) -> None:
    window.rename(next_slot="hand", arrival="born")
    window.drop("stripes", "found", "remoteness", "says", "pulls", "picked")


@upgrades("Repository", to=2)
def _drop_scratch(repository: Fields) -> None:
    repository.drop("reader")
