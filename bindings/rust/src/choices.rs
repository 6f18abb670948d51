//! The values that options take.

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

choice! {
    /// How an index holds its rows.
    Kind {
        /// Compressed and approximate. It needs training.
        IvfPq = GPUANN_KIND_IVF_PQ,
        /// Exact.
        Flat = GPUANN_KIND_FLAT,
        /// As `IvfPq`, with scalar codes, which are faster to scan.
        IvfScalar = GPUANN_KIND_IVF_SCALAR,
        /// Stores the vectors, and each training chooses what is fastest for them.
        Auto = GPUANN_KIND_AUTO,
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
        /// A byte for each component, and a scale for each vector. Only for stored vectors.
        I8 = GPUANN_TYPE_I8,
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
    /// None: distances are those of the codes.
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
