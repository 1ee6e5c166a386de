"""Drives the engine from a log, scores its predictions and reports on them."""
