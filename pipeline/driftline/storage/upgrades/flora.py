"""Upgrades of the states of FLORA."""

from driftline.storage.versions import Fields, upgrades


@upgrades("FloraState", to=2)
def _drop_scratch(state: Fields) -> None:
    state.drop("belief")


@upgrades("Items", to=2)
def _rename_items(items: Fields) -> None:
    items.rename(status="standing", squared_errors="record")


@upgrades("Contexts", to=2)
def _rename_contexts(contexts: Fields) -> None:
    contexts.rename(main_items="headlines")
