"""The service's HTTP API, and a client that posts events to it."""
