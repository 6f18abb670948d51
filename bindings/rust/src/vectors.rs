//! The element types of vectors, and slices of them that have been checked against a dimension.

use std::os::raw::c_void;

use crate::convert::ToRaw;
use crate::{sys, Error, Result};

/// The bits of an IEEE 754 half-precision number.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct F16(pub u16);

/// The bits of a bfloat16, which are the upper half of an `f32`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Bf16(pub u16);

/// A component of a vector or query. Any index takes any of them.
pub trait Element: sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        const TYPE: i32;
    }
}

macro_rules! elements {
    ($($element:ty = $constant:ident),*) => {$(
        impl Element for $element {}
        impl sealed::Sealed for $element {
            const TYPE: i32 = sys::$constant;
        }
    )*};
}

elements!(f32 = GPUANN_TYPE_F32, u8 = GPUANN_TYPE_U8, i8 = GPUANN_TYPE_I8);
elements!(F16 = GPUANN_TYPE_F16, Bf16 = GPUANN_TYPE_BF16);

macro_rules! halves {
    ($($half:ty),*) => {$(
        impl $half {
            /// Views bits as numbers, without copying.
            pub fn from_bits_slice(bits: &[u16]) -> &[Self] {
                // SAFETY: the type is a transparent wrapper of `u16`.
                unsafe { std::slice::from_raw_parts(bits.as_ptr().cast(), bits.len()) }
            }
        }
    )*};
}

halves!(F16, Bf16);

/// A slice that holds `count` whole vectors. It is valid for as long as that is borrowed.
#[derive(Clone, Copy)]
pub struct Rows {
    pub data: *const c_void,
    pub element: i32,
    pub count: i64,
}

impl Rows {
    pub fn new<T: Element>(name: &str, elements: &[T], dimension: usize) -> Result<Self> {
        let length = elements.len();
        if length.checked_rem(dimension) != Some(0) {
            return Err(Error::invalid(format!(
                "{name} has {length} elements, which is no multiple of the dimension, {dimension}"
            )));
        }
        let count = (length / dimension).to_raw(name)?;
        Ok(Self { data: elements.as_ptr().cast(), element: T::TYPE, count })
    }

    pub fn len(&self) -> usize {
        self.count as usize
    }

    /// The address of `ids`, if there is one for each row.
    pub fn ids(&self, ids: &[i64]) -> Result<*const i64> {
        if ids.len() != self.len() {
            let (ids, rows) = (ids.len(), self.count);
            return Err(Error::invalid(format!("there are {ids} ids for {rows} vectors")));
        }
        Ok(ids.as_ptr())
    }
}
