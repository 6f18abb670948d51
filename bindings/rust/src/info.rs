//! What the library reports about itself, its devices and its objects.

use std::ffi::CStr;

use crate::call::call;
use crate::convert::{blank, FromRaw, ToRaw};
use crate::{sys, Result};

/// Defines a struct that the library fills. It must list every field of the header's struct.
macro_rules! report {
    (
        $(#[$doc:meta])* $name:ident: $raw:ident $(without $unused:ident)?
        { $($(#[$about:meta])* $field:ident: $kind:ty,)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$about])* pub $field: $kind,)*
        }

        impl FromRaw<sys::$raw> for $name {
            fn from_raw(raw: sys::$raw) -> Self {
                let sys::$raw { struct_size: _, $($unused: _,)? $($field,)* } = raw;
                Self { $($field: FromRaw::from_raw($field),)* }
            }
        }
    };
}
pub(crate) use report;

report! {
    /// The largest sizes that the library takes.
    Limits: gpuann_limits {
        /// Components of a vector.
        max_dimension: usize,
        /// Lists of an index.
        max_lists: usize,
        /// Devices in one context.
        max_devices: usize,
        /// Hits of a query, and candidates to re-rank.
        max_k: usize,
        /// Rows of one index on one device.
        max_rows: usize,
    }
}

report! {
    /// A GPU.
    GpuInfo: gpuann_gpu_info {
        /// GPUs that this process can see.
        gpu_count: usize,
        /// 90 for 9.0.
        compute_capability: usize,
        /// Streaming multiprocessors.
        multiprocessors: usize,
        /// All of the card's memory.
        memory_bytes: u64,
        /// The card's rated bandwidth.
        memory_bytes_per_second: u64,
        /// The card's model.
        name: String,
    }
}

report! {
    /// The devices of a [`Context`](crate::Context), and the memory that it holds.
    ContextInfo: gpuann_context_info {
        /// Devices in all.
        device_count: usize,
        /// Devices that are GPUs.
        gpu_count: usize,
        /// Most threads that work on one call.
        threads: usize,
        /// As [`Context::new`](crate::Context::new) takes them, with "auto" resolved.
        devices: String,
        /// Why "auto" chose the CPU; otherwise empty.
        fallback_reason: String,
        /// GPU memory that the context and its indexes hold now.
        gpu_bytes: u64,
        /// The part of it that is scratch.
        gpu_scratch_bytes: u64,
        /// The most that each GPU has held, summed.
        gpu_peak_bytes: u64,
        /// What counts against the host's budget now.
        host_bytes: u64,
        /// The most that has counted against it.
        host_peak_bytes: u64,
    }
}

report! {
    /// The state of an [`Index`](crate::Index). Memory is summed over the devices.
    IndexInfo: gpuann_index_info without reserved {
        /// Components of a vector.
        dimension: usize,
        /// The size of one row's code; 0 in a flat index.
        code_bytes: usize,
        /// The size of one stored vector; 0 if it stores none.
        vector_bytes: usize,
        /// Rows that it holds.
        rows: usize,
        /// Rows in the longest list.
        longest_list: usize,
        /// Whether it has a model. A flat index always does.
        trained: bool,
        /// Whether vectors are rotated before they are encoded.
        rotated: bool,
        /// Whether it has outgrown exact search or its model, or has drifted: time to (re)train.
        training_due: bool,
        /// The fewest rows that training takes.
        min_training_rows: usize,
        /// Centroids, codebooks and per-list tables.
        gpu_model_bytes: u64,
        /// Codes, terms, ids and page tables, spare room included.
        gpu_row_bytes: u64,
        /// Stored vectors.
        gpu_vector_bytes: u64,
        /// Everything in host memory, the id map included.
        host_bytes: u64,
        /// The map between ids and places.
        id_map_bytes: u64,
        /// Searches answered in one batch with another since it was made or last trained.
        merged_searches: usize,
        /// The same for exactly those indexes that can exchange encoded rows.
        model_fingerprint: u64,
        /// About 1 if its rows are like those that it was trained on. From 2 up, training is due.
        drift: f64,
    }
}

report! {
    /// The memory that an index would take, on the high side.
    MemoryEstimate: gpuann_memory_estimate without reserved {
        /// Of the finished index, on each GPU.
        gpu_bytes: u64,
        /// Of the finished index, if its ids are about consecutive.
        host_bytes: u64,
        /// On the first device, until training ends.
        training_bytes: u64,
        /// The cap on each device's scratch, which all indexes share.
        scratch_bytes: u64,
    }
}

/// The version of the loaded library, such as "1.1.0".
pub fn version() -> Result<String> {
    let mut version = String::new();
    call(|c| {
        // SAFETY: the library gives a static string.
        version = unsafe { CStr::from_ptr((c.api.version)()) }.to_string_lossy().into();
        sys::GPUANN_OK
    })?;
    Ok(version)
}

/// The limits of the loaded library.
pub fn limits() -> Result<Limits> {
    // SAFETY: the struct has its size.
    unsafe {
        let mut limits = blank();
        call(|c| (c.api.get_limits)(&mut limits, c.error))?;
        Ok(Limits::from_raw(limits))
    }
}

/// Describes the CUDA device numbered `gpu`, or says why it is unavailable.
pub fn gpu_info(gpu: usize) -> Result<GpuInfo> {
    let gpu = gpu.to_raw("gpu")?;
    // SAFETY: the struct has its size.
    unsafe {
        let mut info = blank();
        call(|c| (c.api.get_gpu_info)(gpu, &mut info, c.error))?;
        Ok(GpuInfo::from_raw(info))
    }
}
