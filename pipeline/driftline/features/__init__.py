"""Features derived from events: calendar, entity history, windows, text and lists."""
