//! Saving and loading.

use std::ffi::CString;
use std::io::{self, Read, Write};
use std::os::raw::c_void;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::slice;

use crate::call::{call, callback};
use crate::choices::choice;
use crate::convert::{FromRaw, ToRaw};
use crate::{sys, Context, Index, IndexOptions, Result};

choice! {
    /// How an index is saved. Loading recognises each.
    Format {
        /// Versioned and checksummed, and the same for every device.
        Native = GPUANN_FORMAT_NATIVE,
        /// What Faiss's `read_index` opens.
        Faiss = GPUANN_FORMAT_FAISS,
        /// Native, without the rows: it loads as an empty, trained index.
        Model = GPUANN_FORMAT_MODEL,
    }
}

impl Index {
    /// Writes the index to `writer`, which is not flushed. Changes wait meanwhile.
    ///
    /// See the [rules for callbacks](crate#callbacks).
    pub fn save<W: Write>(&self, writer: W, format: Format) -> Result<()> {
        let format = format.to_raw("format")?;
        with_stream(writer, |user| {
            // SAFETY: `user` is the stream that the callback expects.
            call(|c| unsafe {
                (c.api.index_save)(self.raw(), format, Some(write::<W>), user, c.options, c.error)
            })
        })
    }

    /// Replaces the file at `path` atomically and durably.
    pub fn save_file(&self, path: impl AsRef<Path>, format: Format) -> Result<()> {
        let (path, format) = (c_path(path.as_ref())?, format.to_raw("format")?);
        // SAFETY: the path outlives the call.
        call(|c| unsafe {
            (c.api.index_save_file)(self.raw(), format, path.as_ptr(), c.options, c.error)
        })
    }

    /// What [`save`](Self::save) would write.
    pub fn to_bytes(&self, format: Format) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.save(&mut bytes, format)?;
        Ok(bytes)
    }

    /// Reads a saved index of `size` bytes, which need not be trusted. `options` is as for
    /// [`copy_to`](Self::copy_to).
    ///
    /// See the [rules for callbacks](crate#callbacks).
    pub fn load<R: Read>(
        context: &Context,
        reader: R,
        size: u64,
        options: &IndexOptions,
    ) -> Result<Self> {
        let (context, options) = (context.0.raw(), options.raw()?);
        // SAFETY: `user` is the stream that the callback expects.
        with_stream(reader, |user| unsafe {
            Self::create(|c, out| {
                let read = Some(read::<R> as _);
                (c.api.index_load)(context, read, user, size, &options, out, c.options, c.error)
            })
        })
    }

    /// As [`load`](Self::load), from the file at `path`.
    pub fn load_file(
        context: &Context,
        path: impl AsRef<Path>,
        options: &IndexOptions,
    ) -> Result<Self> {
        let (context, path, options) = (context.0.raw(), c_path(path.as_ref())?, options.raw()?);
        // SAFETY: the path and the options outlive the call.
        unsafe {
            Self::create(|c, out| {
                (c.api.index_load_file)(context, path.as_ptr(), &options, out, c.options, c.error)
            })
        }
    }

    /// As [`load`](Self::load), from memory.
    pub fn from_bytes(context: &Context, bytes: &[u8], options: &IndexOptions) -> Result<Self> {
        let (context, options) = (context.0.raw(), options.raw()?);
        let (data, size) = (bytes.as_ptr().cast(), bytes.len() as u64);
        // SAFETY: the slice holds `size` bytes.
        unsafe {
            Self::create(|c, out| {
                (c.api.index_load_memory)(context, data, size, &options, out, c.options, c.error)
            })
        }
    }
}

fn c_path(path: &Path) -> Result<CString> {
    path.as_os_str().as_bytes().to_raw("path")
}

/// A reader or writer, and why it failed.
struct Stream<T> {
    inner: T,
    failure: Option<io::Error>,
}

impl<T> Stream<T> {
    fn transfer(&mut self, step: impl FnOnce(&mut T) -> io::Result<()>) -> i32 {
        callback(|| step(&mut self.inner).map_err(|cause| self.failure = Some(cause)).is_ok())
    }
}

/// Gives `work` the address of a `Stream<T>`, and adds the stream's failure to its error.
fn with_stream<T, R>(inner: T, work: impl FnOnce(*mut c_void) -> Result<R>) -> Result<R> {
    let mut stream = Stream { inner, failure: None };
    work(std::ptr::addr_of_mut!(stream).cast()).map_err(|error| error.caused_by(stream.failure))
}

unsafe extern "C" fn write<W: Write>(user: *mut c_void, data: *const c_void, size: u64) -> i32 {
    if size == 0 {
        return 0;
    }
    // SAFETY: `user` comes from `with_stream`, and the library passes `size` bytes.
    let (stream, bytes) = unsafe {
        (&mut *user.cast::<Stream<W>>(), slice::from_raw_parts(data.cast(), size as usize))
    };
    stream.transfer(|writer| writer.write_all(bytes))
}

unsafe extern "C" fn read<R: Read>(user: *mut c_void, data: *mut c_void, size: u64) -> i32 {
    if size == 0 {
        return 0;
    }
    // SAFETY: as in `write`. A reader may look at its buffer, so that is initialised first.
    let (stream, bytes) = unsafe {
        data.cast::<u8>().write_bytes(0, size as usize);
        (&mut *user.cast::<Stream<R>>(), slice::from_raw_parts_mut(data.cast(), size as usize))
    };
    stream.transfer(|reader| reader.read_exact(bytes))
}
