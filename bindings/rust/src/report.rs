//! What searches did.

use std::cell::Cell;
use std::ptr::null_mut;

use crate::call::scoped;
use crate::convert::{blank, FromRaw};
use crate::sys;

thread_local! {
    /// The sums of the innermost `with_search_report`.
    static SUMS: Cell<Option<SearchReport>> = const { Cell::new(None) };
}

/// What searches did, summed over their queries, rounds and devices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SearchReport {
    /// Lists whose codes were scanned.
    pub probes: u64,
    /// Codes, and the stored vectors of exact scans.
    pub rows_scanned: u64,
    /// Candidates that were scored again from their stored vectors.
    pub rows_reranked: u64,
    /// Queries that met every stored vector that they may find.
    pub exact_scans: u64,
}

/// Runs `work`, and gives its result with the sum of what the calls that it made on this thread
/// did. A GPU does not merge those searches with others. Of nested scopes, the innermost counts.
pub fn with_search_report<R>(work: impl FnOnce() -> R) -> (R, SearchReport) {
    scoped(&SUMS, Some(SearchReport::default()), || {
        let result = work();
        (result, SUMS.with(Cell::get).unwrap_or_default())
    })
}

/// The report of one call, if it is made within `with_search_report`.
pub struct Tally(Option<sys::gpuann_search_report>);

impl Tally {
    pub fn new() -> Self {
        // SAFETY: the struct starts with its size.
        Self(SUMS.with(Cell::get).map(|_| unsafe { blank() }))
    }

    pub fn raw(&mut self) -> *mut sys::gpuann_search_report {
        self.0.as_mut().map_or(null_mut(), |raw| raw)
    }

    pub fn add_to_scope(self) {
        let sums = SUMS.with(Cell::get).zip(self.0).map(|(sums, raw)| SearchReport {
            probes: sums.probes + u64::from_raw(raw.probes),
            rows_scanned: sums.rows_scanned + u64::from_raw(raw.rows_scanned),
            rows_reranked: sums.rows_reranked + u64::from_raw(raw.rows_reranked),
            exact_scans: sums.exact_scans + u64::from_raw(raw.exact_scans),
        });
        SUMS.with(|cell| cell.set(sums));
    }
}
