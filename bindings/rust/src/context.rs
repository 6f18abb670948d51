//! Contexts, and what they do without an index.

use crate::call::call;
use crate::convert::{blank, FromRaw, ToRaw};
use crate::handle::Handle;
use crate::hits::nearest;
use crate::vectors::Rows;
use crate::{sys, ContextInfo, ContextOptions, Element, Hits, IndexOptions, MemoryEstimate};
use crate::{Metric, Result};

/// Devices, threads and scratch memory, shared by any number of indexes. They may outlive it.
#[derive(Debug)]
pub struct Context(pub(crate) Handle<sys::gpuann_context>);

impl Context {
    /// A context on `devices`: "auto" for the first GPU if it is usable and else the CPU, "cpu",
    /// "cuda", "cuda:N", or several GPUs joined by commas.
    pub fn new(devices: &str) -> Result<Self> {
        Self::with_options(devices, &ContextOptions::new())
    }

    /// As [`new`](Self::new), with limits on threads and memory.
    pub fn with_options(devices: &str, options: &ContextOptions) -> Result<Self> {
        let (devices, options) = (devices.as_bytes().to_raw("devices")?, options.raw()?);
        // SAFETY: the string and the options outlive the call.
        let handle = unsafe {
            Handle::create(
                |api| api.context_destroy,
                |c, out| (c.api.context_create)(devices.as_ptr(), &options, out, c.error),
            )
        };
        handle.map(Self)
    }

    /// Its devices, and the memory that it holds.
    pub fn info(&self) -> Result<ContextInfo> {
        // SAFETY: the struct has its size.
        unsafe {
            let mut info = blank();
            call(|c| (c.api.context_get_info)(self.0.raw(), &mut info, c.error))?;
            Ok(ContextInfo::from_raw(info))
        }
    }

    /// Estimates the memory of an index that is trained on `rows` rows and holds them.
    pub fn estimate_memory(
        &self,
        dimension: usize,
        options: &IndexOptions,
        rows: usize,
    ) -> Result<MemoryEstimate> {
        let (dimension, rows) = (dimension.to_raw("dimension")?, rows.to_raw("rows")?);
        let (context, options) = (self.0.raw(), options.raw()?);
        // SAFETY: both structs have their sizes.
        unsafe {
            let mut out = blank();
            call(|c| {
                (c.api.estimate_memory)(context, dimension, &options, rows, &mut out, c.error)
            })?;
            Ok(MemoryEstimate::from_raw(out))
        }
    }

    /// Finds exactly the `k` nearest of `vectors` for each of `queries`. An id is a row number of
    /// `vectors`, which need not fit on the device.
    pub fn knn<V: Element, Q: Element>(
        &self,
        metric: Metric,
        dimension: usize,
        vectors: &[V],
        queries: &[Q],
        k: usize,
    ) -> Result<Hits> {
        let vectors = Rows::new("vectors", vectors, dimension)?;
        let queries = Rows::new("queries", queries, dimension)?;
        let dimension = dimension.to_raw("dimension")?;
        let options = sys::gpuann_knn_options {
            struct_size: std::mem::size_of::<sys::gpuann_knn_options>() as u32,
            metric: metric.to_raw("metric")?,
        };
        nearest(queries.len(), k, |slots| {
            // SAFETY: the inputs hold whole rows, and there are slots for each query.
            call(|c| unsafe {
                (c.api.knn)(
                    self.0.raw(),
                    dimension,
                    vectors.data,
                    vectors.element,
                    vectors.count,
                    queries.data,
                    queries.element,
                    queries.count,
                    slots.k,
                    &options,
                    slots.ids,
                    slots.distances,
                    slots.counts,
                    c.options,
                    c.error,
                )
            })
        })
    }
}
