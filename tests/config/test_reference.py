import re
import shlex
import tomllib
from typing import get_args

import msgspec
import pytest
import typer

from driftline import config
from driftline.cli.main import app
from driftline.events import schema, values
from driftline.events.records import limits
from driftline.events.records.outcomes import Reason
from driftline.learners.registry import learner_types
from driftline.streaming.clients import RESERVED
from tests.config.pages import DOCS, blocks, section, table

PAGES = "attach.md", "configuration.md", "formats.md", "security.md"
SECTIONS = {
    "events": config.Events,
    "labels": config.Labels,
    "features": config.Features,
    "decision": config.Decision,
    "worker": config.Worker,
    "exporter": config.Exporter,
}


def documented_default(text):
    words = {"required": msgspec.NODEFAULT, "none": None}
    return words[text] if text in words else tomllib.loads(f"x = {text}")["x"]


@pytest.mark.parametrize("name", SECTIONS)
def test_the_reference_has_every_setting_with_its_default(name):
    rows = table(section("configuration.md", f"`[{name}]`"))
    assert {key: documented_default(default) for key, default, _ in rows} == {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in msgspec.structs.fields(SECTIONS[name])
    }


def test_the_reference_has_every_section_learner_and_reserved_setting():
    headings = re.findall(r"^## `\[+(\w+)", (DOCS / "configuration.md").read_text(), re.M)
    assert {"name", *headings} == set(config.Config.__struct_fields__)
    assert set(headings) - set(SECTIONS) == {"kafka", "registry", "learners"}
    assert all(
        f"`{name}`" in section("configuration.md", "`[[learners]]`") for name in learner_types()
    )
    assert all(f"`{name}`" in section("configuration.md", "`[kafka]`") for name in RESERVED)


@pytest.mark.parametrize(
    "text",
    [block for page in PAGES for block in blocks(page, "toml")],
    ids=lambda text: text.split()[0],
)
def test_the_configs_in_the_docs_are_valid(text):
    document = {"name": "p", "events": {"topic": "t", "label": "y"}} | tomllib.loads(text)
    assert config.parse_config(document).events.topic == document["events"]["topic"]


def test_the_commands_in_the_docs_are_valid():
    shell = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    commands = re.findall(r"^driftline ([^>#\n]*)", shell, re.M)
    assert commands
    for name, *arguments in map(shlex.split, commands):
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_the_docs_list_every_dead_letter_reason_and_the_true_limits():
    listed = [re.findall(r"\w+", row[0]) for row in table(section("formats.md", "Dead letters"))]
    assert {reason for row in listed for reason in row} == set(get_args(Reason))
    stated = [row[1].split()[0] for row in table(section("formats.md", "Limits"))]
    record = limits.MAX_BYTES // 2**20, limits.MAX_DEPTH, limits.MAX_FIELDS, limits.MAX_NAME
    stream = schema.MAX_FEATURES, schema.MAX_CLASSES, schema.NAMED_CODES, values.LONGEST_TEXT
    assert stated == [f"{limit:,}" for limit in (*record, limits.MAX_ID, *stream)]
