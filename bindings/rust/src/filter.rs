//! Filters.

use std::borrow::Cow;

use crate::convert::ToRaw;
use crate::handle::Handle;
use crate::{sys, Context, Result};

/// The ids that a search may find. It never changes, and serves any searches of any indexes at
/// once. Reuse it: its first search of an index prepares it, and it then follows the changes.
#[derive(Debug)]
pub struct Filter(pub(crate) Handle<sys::gpuann_filter>);

impl Filter {
    /// Allows only these ids, which may be in any order.
    pub fn allow_ids(context: &Context, ids: &[i64]) -> Result<Self> {
        Self::of_ids(context, sys::GPUANN_FILTER_ALLOW_IDS, ids)
    }

    /// Allows all but these ids, which may be in any order.
    pub fn deny_ids(context: &Context, ids: &[i64]) -> Result<Self> {
        Self::of_ids(context, sys::GPUANN_FILTER_DENY_IDS, ids)
    }

    /// Allows only the ids whose bits are set. Id `i` is bit `i % 8` of byte `i / 8`.
    pub fn allow_bits(context: &Context, bits: &[u8]) -> Result<Self> {
        Self::of_bits(context, sys::GPUANN_FILTER_ALLOW_BITS, bits)
    }

    /// Allows all but the ids whose bits are set. Id `i` is bit `i % 8` of byte `i / 8`.
    pub fn deny_bits(context: &Context, bits: &[u8]) -> Result<Self> {
        Self::of_bits(context, sys::GPUANN_FILTER_DENY_BITS, bits)
    }

    fn of_ids(context: &Context, kind: i32, ids: &[i64]) -> Result<Self> {
        let mut ids = Cow::Borrowed(ids);
        if ids.windows(2).any(|pair| pair[0] > pair[1]) {
            ids.to_mut().sort_unstable();
        }
        // SAFETY: the count is of ids.
        unsafe { Self::create(context, kind, &ids, ids.len()) }
    }

    fn of_bits(context: &Context, kind: i32, bits: &[u8]) -> Result<Self> {
        // SAFETY: the count is of bits.
        unsafe { Self::create(context, kind, bits, bits.len().saturating_mul(8)) }
    }

    /// # Safety
    /// `data` must hold `count` of what `kind` counts.
    unsafe fn create<T>(context: &Context, kind: i32, data: &[T], count: usize) -> Result<Self> {
        let (context, data, count) =
            (context.0.raw(), data.as_ptr().cast(), count.to_raw("count")?);
        // SAFETY: the caller's promise.
        let handle = unsafe {
            Handle::create(
                |api| api.filter_destroy,
                |c, out| (c.api.filter_create)(context, kind, data, count, out, c.options, c.error),
            )
        };
        handle.map(Self)
    }
}
