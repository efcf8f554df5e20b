import shutil

import numpy as np
import pytest

from driftgen import stream
from driftgen.files import write
from driftline.evaluation.report.history import BINS, Curves
from tests.backtest.running import backtest
from tests.conftest import missing
from tests.files.reading import save


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        missing("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.add_argument("--headless=new")
    options.add_argument("--disable-background-networking")
    # It opens only the tests' own pages. The sandbox cannot start as root, nor where user
    # namespaces are restricted, as on Ubuntu 24.04 and so on GitHub's runners.
    options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


def test_the_page_tells_the_story_and_users_text_stays_text(browser, tmp_path):
    table = stream("payments", period=5000).take(12_000).table()
    table["<script>"] = table.pop("amount")
    table["fraud"] = np.where(table["fraud"], "<img src=x>", "</style>")
    write(path := tmp_path / "<b>.csv", [table])
    page = tmp_path / "report.html"
    result = backtest(path, "--label", "fraud", "--learner", "flora4", "--report", page)
    browser.get(page.as_uri())

    def texts(selector):
        found = browser.find_elements("css selector", selector)
        return [element.get_attribute("textContent") for element in found]

    assert texts("script, img, h1 b") == []
    assert browser.get_log("browser") == []
    assert texts("h1") == ["<b>.csv"]
    assert texts(".features td:first-child") == ["<script>"]
    assert sorted(texts("polyline")) == ["flora4", "majority", "no-change"]
    assert len(texts("circle")) == len(texts(".drifts tr")) == len(result["drifts"]) > 2
    assert texts("h2")[:3] == ["Log loss over the stream", "Thresholds", "Calibration"]
    assert texts(".scores th")[1] == "Average precision"
    assert texts(".scores caption")[0].startswith("Scores for the class <img src=x>")
    serving = result["learners"]["flora4"]
    assert len(texts(".calibration rect")) == len(serving["calibration"]) > 1
    assert texts(".thresholds td:first-child") == [
        str(t["threshold"]) for t in serving["thresholds"]
    ]
    before, after = texts(".rules tr:nth-child(2) td")[1:]
    assert "<script> >" in before
    assert "country = FR" in after
    counts = [int(cell.replace(",", "")) for cell in texts(".confusion td")]
    assert sum(counts) == 11_999
    assert (counts[0] + counts[4]) / 11_999 == result["learners"]["flora4"]["accuracy"]
    marker = browser.find_element("css selector", "circle.feature")
    marker.click()
    assert "<script> median rose" in texts("tr:target")[0]


def test_a_report_changes_no_result(tmp_path):
    write(path := tmp_path / "sea.csv", [stream("agrawal", period=1500).take(5000).table()])
    plain = backtest(path, "--learner", "flora4")
    reported = backtest(path, "--learner", "flora4", "--report", tmp_path / "out.html")
    assert plain["drifts"] == reported["drifts"] != []
    assert plain["learners"]["flora4"]["accuracy"] == reported["learners"]["flora4"]["accuracy"]


def test_with_even_classes_accuracy_leads(tmp_path):
    write(path := tmp_path / "even.csv", [{"x": np.arange(99) % 3, "label": np.arange(99) % 2}])
    backtest(path, "--learner", "majority", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert page.index("Accuracy over the stream") < page.index("Kappa") < page.index("ROC AUC")


def test_one_row_makes_a_report(tmp_path):
    backtest(
        save(tmp_path, "x,label\n1,a\n"), "--learner", "majority", "--report", tmp_path / "r.html"
    )
    assert "1 event, 1 feature, 1 class" in (tmp_path / "r.html").read_text()


def test_the_curve_of_ten_million_events_has_few_points_and_keeps_its_shape():
    curves = Curves()
    for start in range(0, 10**7, 10**5):
        places = np.arange(start, start + 10**5)
        curves.add(places, {"one": (places < 6 * 10**6) | (places % 2 == 0)})
    places, accuracies = curves.points(10**7)
    assert 200 < len(places) <= BINS
    assert set(accuracies["one"][places < 5.9e6]) == {1}
    assert set(accuracies["one"][places > 6.1e6]) == {0.5}
