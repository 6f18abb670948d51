//! The options of contexts, of indexes, and of what needs no index.

use crate::convert::{FromRaw, ToRaw};
use crate::{sys, Distribution, IdStorage, Kind, Metric, Precision, Rerank, Result, VectorStorage};

/// Defines a struct of options and its setters. It must list every field of the header's struct.
macro_rules! options {
    ($(#[$doc:meta])* $name:ident: $raw:ident { $($(#[$about:meta])* $field:ident: $kind:ty,)* } $($reserved:ident)?) => {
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
                    $($reserved: 0,)?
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
        /// Fixed until it is retrained. Default: IVF-PQ.
        kind: Kind,
        /// Fixed for life. Default: L2.
        metric: Metric,
        /// Lists that the rows are divided into. Default: about the square root of the rows.
        lists: usize,
        /// Parts of a code, 1 to the dimension. Fixed for life. Default: one for 2 to 8 components.
        subquantizers: usize,
        /// Bits of each sub-quantizer, 4 to 8, by default 8; or of each of the `components`, 1 to 8.
        bits: usize,
        /// Whether to store the vectors and re-rank from them. Fixed for life. Default: if `Auto`.
        refine: bool,
        /// The precision of stored vectors. Fixed for life. Default: single.
        vector_type: Precision,
        /// Lists to scan in a search that does not say, in place of a `recall`.
        probes: usize,
        /// Re-ranking in a search that does not say. Default: as needed, with `refine` on.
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
        /// For a search that gives neither probes nor recall. Default: 0.95, unless `probes` is set.
        recall: f64,
        /// Principal components that a scalar code keeps. Default: training chooses, with `bits`.
        components: usize,
        /// Whether each row is in a second list too. Default: no, except that `Auto` chooses.
        second_list: bool,
        /// The `i64` attributes of each row, up to 8, for predicates to test. Fixed for life.
        attributes: usize,
    }
    reserved
}

options! {
    /// For [`Context::knn_graph`](crate::Context::knn_graph).
    KnnGraphOptions: gpuann_knn_graph_options {
        /// Default: L2.
        metric: Metric,
        /// The share of its nearest rows that a row finds on average. Default: 0.95; 1 is exact.
        recall: f64,
        /// The seed of the random choices.
        seed: u64,
    }
}

options! {
    /// For [`Context::kmeans`](crate::Context::kmeans).
    KmeansOptions: gpuann_kmeans_options {
        /// L2, the default; or cosine, for which rows and centroids are normalised.
        metric: Metric,
        /// Most of Lloyd's steps.
        iterations: usize,
        /// Rows, drawn at random, that the centroids are fitted to; at least one for each cluster.
        sample_rows: usize,
        /// The seed of the random choices.
        seed: u64,
    }
    reserved
}
