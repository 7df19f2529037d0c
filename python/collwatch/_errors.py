"""Statuses, and the exceptions that carry them."""

from __future__ import annotations

import enum


class Status(enum.IntEnum):
    SUCCESS = 0
    INVALID_ARGUMENT = 1
    INVALID_HANDLE = 2
    INVALID_USAGE = 3
    INVALID_SETTING = 4
    NOT_INITIALIZED = 5
    UNAVAILABLE = 6
    CUDA_ERROR = 7
    TIMEOUT = 8
    STALLED = 9
    PENDING_WORK = 10
    GROUP_FAILED = 11
    LIMIT_EXCEEDED = 12
    COMM_TAKEN = 13
    FORKED_CHILD = 14
    INTERNAL_ERROR = 15


class Error(RuntimeError):
    """Any status but success. `status` is a Status, or a plain int from a newer library."""

    status: int = Status.INTERNAL_ERROR


class DrainTimeoutError(Error):
    """The drain's own timeout ran out."""


class StalledError(Error):
    """Work has passed its group's timeout."""


class PendingWorkError(Error):
    """Work was captured while its group had eager work pending."""


class GroupFailedError(Error):
    """The group was aborted, or met a device fault or an NCCL error. Its results are invalid."""


class ForkedChildError(Error):
    """This process was forked from one that ran collwatch."""


_CLASSES: dict[int, type[Error]] = {
    Status.TIMEOUT: DrainTimeoutError,
    Status.STALLED: StalledError,
    Status.PENDING_WORK: PendingWorkError,
    Status.GROUP_FAILED: GroupFailedError,
    Status.FORKED_CHILD: ForkedChildError,
}


def make_error(status: int, message: str) -> Error:
    error = _CLASSES.get(status, Error)(message)
    error.status = Status(status) if status < len(Status) else status
    return error
