"""What a client may ask of the server."""

MAX_BODY_BYTES = 4 << 20
MAX_RECORDS = 20_000
"""In one body. An answer is some 500 bytes however short its record, so bytes alone would not bound the work."""
MAX_HEAD_BYTES = 64 << 10
MAX_BYTES_IN_FLIGHT = 64 << 20
"""Of all the bodies being read or worked on, and of the answers that they will get."""
ANSWER_BYTES = 500
MAX_CONNECTIONS = 1000
CLIENT_SECONDS = 30
"""For a client to send a whole request, and to take its answer and begin the next."""
RETRY_AFTER_SECONDS = 1
