//! Vector search on NVIDIA GPUs and on the CPU.
//!
//! ```
//! use gpuann::{Context, Index, IndexOptions, Kind};
//!
//! let context = Context::new("auto")?;
//! let index = Index::with_options(&context, 2, &IndexOptions::new().kind(Kind::Flat))?;
//! index.add_with_ids(&[0.0, 0.0, 3.0, 4.0], &[10, 20])?;
//!
//! let hits = index.search(&[3.0, 3.0], 1)?;
//! assert_eq!((hits[0][0].id, hits[0][0].distance), (20, 1.0));
//! # Ok::<(), gpuann::Error>(())
//! ```
//!
//! Vectors are slices of any [`Element`], row after row. Every handle is `Send` and `Sync`, and
//! they may be dropped in any order. A call that fails changes nothing. Calls block, and
//! [`CancelToken`] and [`with_progress`] stop and watch them.
//!
//! The shared library is loaded on first use: from the folder that pkg-config named when this crate
//! was built, or else from wherever the system's loader finds it. If neither has it, calls fail
//! with [`ErrorKind::Unavailable`].
//!
//! # Callbacks
//!
//! Progress callbacks, readers and writers run on the calling thread, in the middle of a call. A
//! call that one of them makes into this crate is refused with [`ErrorKind::InvalidArgument`];
//! cancelling a token and dropping a handle are allowed. A panic in one ends the call cleanly, and
//! then carries on unwinding from it.
#![warn(missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod attributes;
mod call;
mod choices;
mod context;
mod control;
mod convert;
mod cursor;
mod error;
mod filter;
mod handle;
mod hits;
mod index;
mod info;
mod library;
mod options;
mod predicates;
mod report;
mod search;
mod storage;
mod sys;
mod toolbox;
mod tuning;
mod vectors;

pub use choices::{Distribution, IdStorage, Kind, Metric, Precision, Rerank, VectorStorage};
pub use context::Context;
pub use control::{with_progress, CancelToken, Progress};
pub use cursor::{Cursor, CursorIter};
pub use error::{Error, ErrorKind, Result};
pub use filter::Filter;
pub use hits::{Candidate, Hit, Hits};
pub use index::Index;
pub use info::{gpu_info, limits, version};
pub use info::{ContextInfo, GpuInfo, IndexInfo, Limits, MemoryEstimate};
pub use options::{ContextOptions, IndexOptions, KmeansOptions, KnnGraphOptions};
pub use predicates::{Condition, Predicates};
pub use report::{with_search_report, SearchReport};
pub use search::SearchOptions;
pub use storage::Format;
pub use toolbox::Clusters;
pub use tuning::{Tuning, TuningOptions};
pub use vectors::{Bf16, Element, F16};
