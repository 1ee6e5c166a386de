"""All that crosses the process boundary."""
