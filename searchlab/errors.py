"""Expected failures. Each message is one sentence that names the cause and, if any, the cure."""


class SearchlabError(Exception):
    """A failure that the user can mend: bad input, a missing model, a locked index."""


class UsageError(SearchlabError, ValueError):
    """A malformed request, such as a ranker spec that does not parse."""


class InputError(SearchlabError):
    """A fault at a known line of a user's file."""

    def __init__(self, file: object, line: int, cause: str) -> None:
        super().__init__(file, line, cause)

    def __str__(self) -> str:
        return "{}, line {}: {}.".format(*self.args)
