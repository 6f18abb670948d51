//! The options of contexts and indexes.

use crate::convert::{FromRaw, ToRaw};
use crate::{sys, Result};

/// Defines an enum whose variants stand for constants of the header.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $constant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$about])* $variant,)*
        }

        impl ToRaw<i32> for $name {
            fn to_raw(self, _: &str) -> Result<i32> {
                Ok(match self {
                    $(Self::$variant => sys::$constant,)*
                })
            }
        }

        impl FromRaw<i32> for Option<$name> {
            fn from_raw(raw: i32) -> Self {
                match raw {
                    $(sys::$constant => Some($name::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use choice;

/// Defines a struct of options and its setters. It must list every field of the header's struct.
macro_rules! options {
    ($(#[$doc:meta])* $name:ident: $raw:ident { $($(#[$about:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        ///
        /// `None`, like a zero, means the default. Each field has a setter of the same name.
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        #[must_use]
        pub struct $name {
            $($(#[$about])* pub $field: Option<$kind>,)*
        }

        impl $name {
            /// All defaults.
            pub fn new() -> Self {
                Self::default()
            }

            $(
                $(#[$about])*
                pub fn $field(self, $field: $kind) -> Self {
                    Self { $field: Some($field), ..self }
                }
            )*

            pub(crate) fn raw(&self) -> Result<sys::$raw> {
                Ok(sys::$raw {
                    struct_size: std::mem::size_of::<sys::$raw>() as u32,
                    $($field: self.$field.to_raw(stringify!($field))?,)*
                })
            }
        }

        impl FromRaw<sys::$raw> for $name {
            fn from_raw(raw: sys::$raw) -> Self {
                Self { $($field: FromRaw::from_raw(raw.$field),)* }
            }
        }
    };
}

choice! {
    /// How an index holds its rows.
    Kind {
        /// Compressed and approximate. It needs training.
        IvfPq = GPUANN_KIND_IVF_PQ,
        /// Exact.
        Flat = GPUANN_KIND_FLAT,
    }
}

choice! {
    /// What a distance is.
    Metric {
        /// The squared Euclidean distance; less is nearer.
        L2 = GPUANN_METRIC_L2,
        /// The inner product; more is nearer.
        InnerProduct = GPUANN_METRIC_INNER_PRODUCT,
        /// One minus the cosine; less is nearer.
        Cosine = GPUANN_METRIC_COSINE,
    }
}

choice! {
    /// The numbers that an index stores or scores with.
    Precision {
        /// Single precision.
        F32 = GPUANN_TYPE_F32,
        /// Half precision.
        F16 = GPUANN_TYPE_F16,
    }
}

choice! {
    /// Where an index keeps its ids.
    IdStorage {
        /// On the device, in 64 bits.
        Device64 = GPUANN_IDS_DEVICE_64,
        /// On the device, in 32 bits. Larger ids are refused.
        Device32 = GPUANN_IDS_DEVICE_32,
        /// On the host, which saves GPU memory and costs speed.
        Host = GPUANN_IDS_HOST,
    }
}

choice! {
    /// Where an index keeps its vectors.
    VectorStorage {
        /// On the device.
        Device = GPUANN_VECTORS_DEVICE,
        /// On the host, which saves GPU memory and slows re-ranking.
        Host = GPUANN_VECTORS_HOST,
    }
}

choice! {
    /// How an index uses several devices.
    Distribution {
        /// Each holds every row and takes some queries.
        Replicas = GPUANN_DISTRIBUTION_REPLICAS,
        /// Each holds some rows and takes every query.
        Shards = GPUANN_DISTRIBUTION_SHARDS,
    }
}

/// How many candidates a search re-ranks from the stored vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rerank {
    /// None: distances are to the decoded codes.
    Off,
    /// This many, or k if that is more.
    Candidates(usize),
}

impl ToRaw<i32> for Rerank {
    fn to_raw(self, name: &str) -> Result<i32> {
        match self {
            Self::Off => Ok(sys::GPUANN_OFF),
            Self::Candidates(count) => count.max(1).to_raw(name),
        }
    }
}

impl FromRaw<i32> for Option<Rerank> {
    fn from_raw(raw: i32) -> Self {
        (raw != 0).then(|| usize::try_from(raw).map_or(Rerank::Off, Rerank::Candidates))
    }
}

options! {
    /// The threads and memory of a [`Context`](crate::Context).
    ContextOptions: gpuann_context_options {
        /// Most threads that work on one call. Default: the processors that the process may use.
        threads: usize,
        /// The cap on each device's scratch memory. Default: 2 GiB on a GPU, 256 MiB on the CPU.
        scratch_bytes: u64,
        /// Most memory that the context and its indexes hold on each GPU. Default: no limit.
        gpu_budget_bytes: u64,
        /// Most memory that the context and its indexes hold on the host. Default: no limit.
        host_budget_bytes: u64,
    }
}

options! {
    /// What an [`Index`](crate::Index) is, and how it is held and searched.
    IndexOptions: gpuann_index_options {
        /// Fixed for life. Default: IVF-PQ.
        kind: Kind,
        /// Fixed for life. Default: L2.
        metric: Metric,
        /// Lists that the rows are divided into. Default: about the square root of the rows.
        lists: usize,
        /// Parts of a code, 1 to the dimension. Fixed for life. Default: one for 2 to 8 components.
        subquantizers: usize,
        /// Bits of each sub-quantizer, 4 to 8. Fixed for life. Default: 8.
        bits: usize,
        /// Whether to store the vectors and re-rank from them. Fixed for life. Default: no.
        refine: bool,
        /// The precision of stored vectors. Fixed for life. Default: single.
        vector_type: Precision,
        /// Lists to scan in a search that does not say. Default: by the number of lists.
        probes: usize,
        /// Re-ranking in a search that does not say. Default: a multiple of k, with `refine` on.
        rerank: Rerank,
        /// The precision of a GPU's scan. Default: half, which allows tensor cores.
        scoring_type: Precision,
        /// Whether to spend 4 bytes a row on speeding up small batches. Default: usually.
        precomputed_terms: bool,
        /// Default: on the device, in 64 bits.
        id_storage: IdStorage,
        /// Default: on the device.
        vector_storage: VectorStorage,
        /// Default: replicas.
        distribution: Distribution,
        /// Whether training learns a rotation (OPQ) that makes codes closer. Default: if it pays.
        rotation: bool,
        /// Sizes the default `lists`. Default: the rows given to training.
        expected_rows: usize,
        /// The seed of training's random choices.
        seed: u64,
    }
}
