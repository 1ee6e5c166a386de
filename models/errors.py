"""The one error that users can mend themselves."""


class InputError(ValueError):
    """A file, event or setting cannot be used. The message says where, why and how to mend it."""
