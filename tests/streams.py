"""The real streams, which live outside the project."""

from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"
STREAMS = ("elec2", "noaa_weather", "bank_marketing", "occupancy", "outdoor", "ozone")

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real streams are not at hand")
