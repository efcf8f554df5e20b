import subprocess
import sys

import pytest

from tests.docs.markdown import PAGES, ROOT, blocks, name

CONTRIBUTING = ROOT / "CONTRIBUTING.md"
ASSUMED = {
    "backtest.md": "from tests.backtest.running import backtest, generate\n"
    "data = generate('payments.csv', 'payments', 300)\n"
    "backtest(data, '--learner', 'majority', '--predictions', 'predictions.csv')\n",
    "drift.md": "import numpy; frames = numpy.zeros((50, 4, 4))\n",
    "learners.md": "from sklearn.linear_model import LogisticRegression\n"
    "from driftline.learners import AoDcs\n",
}
"""What a page's reader is taken to have at hand."""
USE_THE_EXAMPLE = """
model = RecentMajority(memory=0.5)
predictions = model.predict_learn_many([{}] * 12, ["a"] * 9 + ["b"] * 3)
assert list(predictions) == [None] + ["a"] * 9 + ["b"] * 2, predictions
model.save("example.model")
assert RecentMajority.load("example.model").predict_one({}) == "b"
"""


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != CONTRIBUTING and blocks(page, "python")], ids=name
)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = ASSUMED.get(page.name, "") + "".join(blocks(page, "python"))
    exec(compile(code, name(page), "exec"), {"__name__": "example"})


def test_the_example_learner_learns_and_is_saved(tmp_path):
    """In a process of its own, where no other test can discover it."""
    script = tmp_path / "example.py"
    script.write_text("".join(blocks(CONTRIBUTING, "python")) + USE_THE_EXAMPLE)
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
