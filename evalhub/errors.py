class Refusal(Exception):
    """Bad input. The message is for the user: it names the cause, the place and, where known, the fix."""


class Conflict(Refusal):
    """The request is sound, but the thing it acts on is no longer in a state that allows it."""
