//! What can go wrong.

use std::{fmt, io};

use crate::sys;

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The message names the argument, its value and the limit.
    InvalidArgument,
    /// An allocation failed, or would have passed a budget.
    OutOfMemory,
    /// A [`CancelToken`](crate::CancelToken) or a progress callback asked to stop.
    Cancelled,
    /// A saved index is damaged, or is not one.
    CorruptData,
    /// A file, reader or writer failed. The error of a reader or writer is the `source`.
    Io,
    /// This machine, process or build cannot do it.
    Unavailable,
    /// The GPU failed for good. Contexts on the CPU still work.
    DeviceLost,
    /// A fault in the library.
    Internal,
}

/// A failed call, which changed nothing.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<io::Error>,
}

impl Error {
    /// Why the call failed, for a program to act on. `Display` gives the cause in words.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message, source: None }
    }

    pub(crate) fn invalid(message: String) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn from_status(status: sys::gpuann_status, message: String) -> Self {
        let kind = match status {
            sys::GPUANN_INVALID_ARGUMENT => ErrorKind::InvalidArgument,
            sys::GPUANN_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
            sys::GPUANN_CANCELLED => ErrorKind::Cancelled,
            sys::GPUANN_CORRUPT_DATA => ErrorKind::CorruptData,
            sys::GPUANN_IO_ERROR => ErrorKind::Io,
            sys::GPUANN_UNAVAILABLE => ErrorKind::Unavailable,
            sys::GPUANN_DEVICE_LOST => ErrorKind::DeviceLost,
            _ => ErrorKind::Internal,
        };
        Self::new(kind, message)
    }

    pub(crate) fn caused_by(self, source: Option<io::Error>) -> Self {
        Self { source, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_ref().map(|source| source as _)
    }
}
