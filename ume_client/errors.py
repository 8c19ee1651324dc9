"""Every error that the client raises is a `UmeError`."""

from ume_client.schemas.common import Problem
from ume_client.schemas.jobs import Job


class UmeError(Exception):
    """The base class."""


class UnusableInput(UmeError):
    """An argument cannot be sent, such as a path with no file behind it."""


class Unreachable(UmeError):
    """The service did not respond, even after retrying."""


class JobFailed(UmeError):
    """A job that was waited for failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        outcome = "was cancelled." if self.job.status == "cancelled" else f"failed: {self.job.error}"
        return f"Job {self.job.id} {outcome}"


class JobTimeout(UmeError):
    """A job was still running when the wait ended. It is not cancelled."""


class ApiError(UmeError):
    """The service returned a problem document."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem
        self.status = problem.status
        self.code = problem.code

    def __str__(self) -> str:
        return self.problem.detail


class Rejected(ApiError):
    """The request, or its image, cannot be used: 400, 413, 415 or 422."""


class Unauthorized(ApiError):
    """The API key is missing or wrong, or does not allow this: 401 or 403."""


class NotFound(ApiError):
    """404."""


class Conflict(ApiError):
    """The request conflicts with the stored state: 409."""


class Unavailable(ApiError):
    """The service was overloaded or without its store, even after retrying: 429, 502, 503 or 504."""


ERROR_BY_STATUS: dict[int, type[ApiError]] = {
    **dict.fromkeys((400, 413, 415, 422), Rejected),
    **dict.fromkeys((401, 403), Unauthorized),
    404: NotFound,
    409: Conflict,
    **dict.fromkeys((429, 502, 503, 504), Unavailable),
}
