import pytest
from msgspec.structs import replace

from driftline.cli.views import show, status_view
from driftline.streaming.inspection import Status
from tests.monitoring.test_exporter import report


@pytest.mark.parametrize(("lag", "said"), [(0, ""), (600, ", and 1,200 batches in p.log")])
def test_status_shows_the_logs_lag_over_all_slots_if_there_is_any(capsys, lag, said):
    reports = [replace(report(slot), log_lag=lag) for slot in range(2)]
    show(status_view("p", Status(1, {"events": 7}, reports)))
    assert f"Lag 7 in events{said} Events" in " ".join(capsys.readouterr().out.split())
