"""Take the quotes and comments off the values of driftline.env, as each Python process starts.

Compose passes that file on raw, since it would otherwise cut a password at a `$`. Only the compose
file puts this module on the path: elsewhere, a variable is just what it was set to.
"""

import os
import re

_QUOTED = re.compile(r"""(['"])((?:\\.|(?!\1)[^\\])*)\1\s*(?:#.*)?""")
_ESCAPES = {
    "'": {r"\'": "'"},
    '"': {r"\"": '"', r"\\": "\\", r"\$": "$", r"\n": "\n", r"\r": "\r", r"\t": "\t"},
}


def unquote(value):
    if quoted := _QUOTED.fullmatch(value.strip()):
        escapes = _ESCAPES[quoted[1]]
        return re.sub(r"\\.", lambda escape: escapes.get(escape[0], escape[0]), quoted[2])
    return value.strip().partition(" #")[0].rstrip()


os.environ.update({name: unquote(value) for name, value in os.environ.items()})
