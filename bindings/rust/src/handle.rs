//! Ownership of the library's objects.

use std::fmt;
use std::ptr::null_mut;

use crate::call::{call, outside_callbacks, Call};
use crate::{library, sys, Result};

pub type Destroy<T> = unsafe extern "C" fn(*mut T);

pub struct Handle<T: 'static> {
    raw: *mut T,
    destroy: Destroy<T>,
}

// SAFETY: any thread may use or destroy any handle.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: the library orders concurrent calls, except on a cursor, whose methods take `&mut self`.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Owns what `create` writes to its second argument, even if a callback has panicked.
    ///
    /// # Safety
    /// On success, that must be a new object that the function chosen by `destroy` frees.
    pub unsafe fn create(
        destroy: fn(library::Api) -> Destroy<T>,
        create: impl FnOnce(Call, *mut *mut T) -> sys::gpuann_status,
    ) -> Result<Self> {
        let mut handle = Self { raw: null_mut(), destroy: destroy(library::api()?) };
        call(|c| {
            let mut created = null_mut();
            let status = create(c, &mut created);
            if status == sys::GPUANN_OK {
                handle.raw = created;
            }
            status
        })?;
        Ok(handle)
    }

    pub fn raw(&self) -> *mut T {
        self.raw
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        let (raw, destroy) = (self.raw, self.destroy);
        // SAFETY: no call borrows the handle any longer.
        outside_callbacks(move || unsafe { destroy(raw) });
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(formatter)
    }
}
