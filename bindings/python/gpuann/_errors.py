"""An exception for each status of the library."""


class Error(Exception):
    """A call failed, and changed nothing."""


class InvalidArgumentError(Error, ValueError):
    """A value is out of range, or an array has the wrong shape or a bad row."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, or would have passed a budget."""


class CancelledError(Error):
    """The call's CancelToken was triggered."""


class CorruptDataError(Error, ValueError):
    """A saved index or an encoded row is damaged, or is not one."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class UnavailableError(Error, RuntimeError):
    """This machine, process or build cannot do it."""


class DeviceLostError(Error, RuntimeError):
    """The GPU failed for good. The CPU still works."""


BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: OutOfMemoryError,
    3: CancelledError,
    4: CorruptDataError,
    5: FileError,
    6: UnavailableError,
    7: DeviceLostError,
}
