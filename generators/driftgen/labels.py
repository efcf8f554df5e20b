"""Labels that are reported some time after their payments."""

from driftgen.streams import Batch, Columns, Stream


def late_labels(stream: Stream, batch: Batch, delay: int, chargebacks: bool = False) -> Columns:
    """The labels as reported `delay` payments later. `chargebacks` report only fraud."""
    waits = stream.scenario.delay_ms(batch.rows, delay)
    reported = batch.columns["time"] + waits
    labels = {"id": batch.columns["id"], "time": reported, batch.label_name: batch.labels}
    return {name: cells[batch.labels] for name, cells in labels.items()} if chargebacks else labels
