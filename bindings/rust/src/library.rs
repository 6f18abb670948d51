//! Loads the shared library.
//!
//! It is not linked, because Cargo cannot hand a run path on to the programs that depend on a
//! crate: they would not start unless the library were in a system folder.

use std::ffi::CStr;
use std::os::raw::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::{sys, Error, ErrorKind, Result};

pub type Api = &'static sys::gpuann_api;

const INSTALLED: &str =
    concat!(env!("GPUANN_LIBDIR"), "/libgpuann.so.", env!("CARGO_PKG_VERSION_MAJOR"), "\0");
const ANYWHERE: &str = concat!("libgpuann.so.", env!("CARGO_PKG_VERSION_MAJOR"), "\0");
const ENTRY_POINT: &str = "gpuann_get_api\0";
const RTLD_NOW: c_int = 2;

#[link(name = "dl")]
extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> sys::gpuann_get_api_fn;
    fn dlerror() -> *const c_char;
}

/// The library's function table. Threads that race to load it all get the same one.
pub fn api() -> Result<Api> {
    static LOADED: AtomicPtr<sys::gpuann_api> = AtomicPtr::new(null_mut());
    // SAFETY: the table is static, and the library is never unloaded.
    if let Some(api) = unsafe { LOADED.load(Ordering::Acquire).as_ref() } {
        return Ok(api);
    }
    let api = load(INSTALLED)
        .or_else(|first| load(ANYWHERE).map_err(|next| format!("cannot load {first}; {next}")))
        .map_err(|message| Error::new(ErrorKind::Unavailable, message))?;
    LOADED.store(api as *const _ as *mut _, Ordering::Release);
    Ok(api)
}

fn load(path: &str) -> Result<Api, String> {
    // SAFETY: both names end with NUL, dlerror has a message after a failure, and the entry point
    // gives NULL or a table at least as long as the version's.
    unsafe {
        let library = dlopen(path.as_ptr().cast(), RTLD_NOW);
        let entry = library.as_mut().and_then(|open| dlsym(open, ENTRY_POINT.as_ptr().cast()));
        let get_api = entry.ok_or_else(|| CStr::from_ptr(dlerror()).to_string_lossy())?;
        let table = get_api(sys::GPUANN_API_VERSION as u32).as_ref();
        table.ok_or_else(|| format!("{}: older than this crate", path.trim_end_matches('\0')))
    }
}
