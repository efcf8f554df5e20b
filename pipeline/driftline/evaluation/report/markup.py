"""HTML in which text can only ever be text."""

from html import escape


class Markup(str):
    """What `tag` made, and need not be escaped again."""


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """`name` may carry classes after dots. An attribute's underscores become hyphens.

    >>> tag("td.wide", "<script>", tag("b", "!"), data_x='"')
    '<td data-x="&quot;" class="wide">&lt;script&gt;<b>!</b></td>'
    """
    name, *classes = name.split(".")
    attributes |= {"class": " ".join(classes)} if classes else {}
    written = "".join(f' {k.replace("_", "-")}="{escape(str(v))}"' for k, v in attributes.items())
    inside = "".join(child if isinstance(child, Markup) else escape(child) for child in children)
    return Markup(f"<{name}{written}>{inside}</{name}>")
