"""Fill numba's cache while the image is built, so that a worker starts without compiling."""

from driftline.config import parse_config
from driftline.engine.engine import Engine, compile_kernels
from driftline.learners.registry import learner_types

learners = [{"type": name} for name in learner_types()]
inline = {"events": {"topic": "events", "label": "label"}}
late = {"events": {"topic": "events", "id": "id"}, "labels": {"topic": "labels", "label": "label"}}
features = {"calendar": True, "entities": ["card"], "text": ["note"]}
for sources in inline, late, late | {"features": features}:
    compile_kernels(Engine(parse_config({"name": "image", "learners": learners} | sources)))
