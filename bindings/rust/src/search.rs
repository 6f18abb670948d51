//! Searching an index.

use std::ptr::null;

use crate::call::call;
use crate::convert::{buffer, FromRaw, ToRaw};
use crate::hits::nearest;
use crate::{sys, Candidate, Element, Filter, Hit, Hits, Index, Predicates, Rerank, Result};

/// Room for the hits of a range search, at its first try.
const FIRST_CAPACITY: usize = 4096;
const FIRST_CAPACITY_PER_QUERY: usize = 64;

/// How one search trades speed for recall, and which rows it may find.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct SearchOptions<'a> {
    pub(crate) recall: Option<f64>,
    pub(crate) probes: Option<usize>,
    pub(crate) rerank: Option<Rerank>,
    pub(crate) filter: Option<&'a Filter>,
    pub(crate) predicates: Option<&'a Predicates>,
}

impl<'a> SearchOptions<'a> {
    /// All defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The share of their nearest rows that queries should find on average, at most 1. Each probes
    /// and re-ranks as much as that needs. Default, or 0: the index's, which is usually 0.95.
    pub fn recall(self, recall: f64) -> Self {
        Self { recall: Some(recall), ..self }
    }

    /// Lists to scan for each query, in place of a recall; more than there are means all.
    pub fn probes(self, probes: usize) -> Self {
        Self { probes: Some(probes.min(i32::MAX as usize)), ..self }
    }

    /// How many candidates to re-rank. Default: the index's.
    pub fn rerank(self, rerank: Rerank) -> Self {
        Self { rerank: Some(rerank), ..self }
    }

    /// Finds only rows that `filter` allows, and k of them if there are that many.
    pub fn filter(self, filter: &'a Filter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// Each query finds only rows that pass its predicate, and k of them if there are that many.
    pub fn predicates(self, predicates: &'a Predicates) -> Self {
        Self { predicates: Some(predicates), ..self }
    }

    pub(crate) fn raw(&self) -> Result<sys::gpuann_search_options> {
        Ok(sys::gpuann_search_options {
            struct_size: std::mem::size_of::<sys::gpuann_search_options>() as u32,
            probes: self.probes.to_raw("probes")?,
            rerank: self.rerank.to_raw("rerank")?,
            scan: 0,
            filter: self.filter.map_or(null(), |filter| filter.0.raw()),
            recall: self.recall.to_raw("recall")?,
            predicates: self.predicates.map_or(null(), |predicates| predicates.0.raw()),
        })
    }
}

impl Index {
    /// Finds the `k` nearest rows of each of `queries`.
    pub fn search<T: Element>(&self, queries: &[T], k: usize) -> Result<Hits> {
        self.search_with(queries, k, &SearchOptions::new())
    }

    /// As [`search`](Self::search), with options.
    pub fn search_with<T: Element>(
        &self,
        queries: &[T],
        k: usize,
        options: &SearchOptions<'_>,
    ) -> Result<Hits> {
        let (queries, options) = (self.rows("queries", queries)?, options.raw()?);
        nearest(queries.len(), k, |slots| {
            // SAFETY: the slice holds whole rows, and there are slots for each.
            call(|c| unsafe {
                (c.api.index_search)(
                    self.raw(),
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

    /// For a caller that keeps the vectors and re-ranks for itself: the best `k` rows by their
    /// scalar codes.
    pub fn search_candidates<T: Element>(
        &self,
        queries: &[T],
        k: usize,
        options: &SearchOptions<'_>,
    ) -> Result<Vec<Vec<Candidate>>> {
        let (queries, options) = (self.rows("queries", queries)?, options.raw()?);
        let mut errors = Vec::new();
        let hits = nearest(queries.len(), k, |slots| {
            errors = buffer(queries.len(), k)?;
            // SAFETY: the slice holds whole rows, and there are slots for each.
            call(|c| unsafe {
                (c.api.index_search_candidates)(
                    self.raw(),
                    queries.data,
                    queries.element,
                    queries.count,
                    slots.k,
                    &options,
                    slots.ids,
                    slots.distances,
                    errors.as_mut_ptr(),
                    slots.counts,
                    c.options,
                    c.error,
                )
            })
        })?;
        let candidate = |(&Hit { id, distance }, &error_bound): (&Hit, &f32)| Candidate {
            id,
            distance,
            error_bound,
        };
        let of_query =
            |(hits, errors): (&[Hit], &[f32])| hits.iter().zip(errors).map(candidate).collect();
        Ok(hits.iter().zip(errors.chunks(k)).map(of_query).collect())
    }

    /// Finds the rows whose distance from each of `queries` is at most `radius`, or under inner
    /// product at least, with the recall of a search. Under L2 the radius is squared.
    pub fn search_range<T: Element>(
        &self,
        queries: &[T],
        radius: f32,
        options: &SearchOptions<'_>,
    ) -> Result<Hits> {
        let (queries, options) = (self.rows("queries", queries)?, options.raw()?);
        let mut capacity =
            FIRST_CAPACITY.max(queries.len().saturating_mul(FIRST_CAPACITY_PER_QUERY));
        loop {
            let (mut ids, mut distances) = (buffer(capacity, 1)?, buffer(capacity, 1)?);
            let (mut offsets, room) = (buffer(queries.len() + 1, 1)?, capacity.to_raw("hits")?);
            let mut fits = true;
            // SAFETY: the slice holds whole rows, and each output has the length that is asked for.
            let outcome = call(|c| unsafe {
                let status = (c.api.index_search_range)(
                    self.raw(),
                    queries.data,
                    queries.element,
                    queries.count,
                    radius,
                    &options,
                    room,
                    ids.as_mut_ptr(),
                    distances.as_mut_ptr(),
                    offsets.as_mut_ptr(),
                    c.options,
                    c.error,
                );
                fits = status != sys::GPUANN_BUFFER_TOO_SMALL;
                status
            });
            if fits {
                outcome?;
                let spans = offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
                return Hits::gather(&ids, &distances, spans);
            }
            // The spare room is for rows that other threads add meanwhile.
            let found = usize::from_raw(offsets[queries.len()]);
            capacity = found.saturating_add(found / 8);
        }
    }
}
