"""Errors meant for users. Each names the cause in their terms, then the cure."""


class JobyardError(Exception):
    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(cause, cure)
        self.cause = cause
        self.cure = cure

    def __str__(self) -> str:
        return f"{self.cause}\n{self.cure}"


class Refused(JobyardError):
    """The request was not carried out, and changed nothing."""


class Unreachable(JobyardError):
    """No server answered."""
