"""AO-DCS: an expert for each chunk of the stream, and one expert chosen for each event."""
