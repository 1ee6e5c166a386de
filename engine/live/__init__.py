"""The engine on live streams: the wire format, checkpoints, sinks with back-pressure, and the run loop."""
