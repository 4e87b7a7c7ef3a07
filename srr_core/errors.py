"""The one exception that means "the request cannot be met, and here is why"."""


class SrrError(ValueError):
    """A fault in the user's input. Its message is one line that names the cause and the fix."""
