//! The results of searches.

use std::ops;

use crate::convert::{buffer, ToRaw};
use crate::{limits, Error, Result};

/// A row that a search found.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hit {
    /// The row's id.
    pub id: i64,
    /// Its distance from the query, as the [`Metric`](crate::Metric) defines it.
    pub distance: f32,
}

/// A row that [`Index::search_candidates`](crate::Index::search_candidates) found by its code.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// The row's id.
    pub id: i64,
    /// An estimate of its distance from the query.
    pub distance: f32,
    /// How far its true distance may be from that.
    pub error_bound: f32,
}

/// The hits of a batch of queries. `hits[i]` is those of query `i`: best first, with ties going to
/// the lower id. A query that is not finite, or is zero under cosine, has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hits {
    all: Vec<Hit>,
    /// Where each query's hits end in `all`.
    ends: Vec<usize>,
}

impl Hits {
    /// The number of queries.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there were no queries.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The hits of one query, if there were that many queries.
    pub fn get(&self, query: usize) -> Option<&[Hit]> {
        (query < self.len()).then(|| &self[query])
    }

    /// The hits of each query in turn.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Hit]> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|query| &self[query])
    }

    /// Gathers each query's hits from its span of the library's two outputs.
    pub(crate) fn gather(
        ids: &[i64],
        distances: &[f32],
        spans: impl ExactSizeIterator<Item = ops::Range<usize>> + Clone,
    ) -> Result<Self> {
        let mut all = buffer(spans.clone().map(|span| span.len()).sum(), 1)?;
        let mut ends = buffer(spans.len(), 1)?;
        let mut filled = 0;
        for (span, end) in spans.zip(&mut ends) {
            for slot in span {
                all[filled] = Hit { id: ids[slot], distance: distances[slot] };
                filled += 1;
            }
            *end = filled;
        }
        Ok(Self { all, ends })
    }
}

impl ops::Index<usize> for Hits {
    type Output = [Hit];

    fn index(&self, query: usize) -> &[Hit] {
        let start = if query == 0 { 0 } else { self.ends[query - 1] };
        &self.all[start..self.ends[query]]
    }
}

/// Where the library writes up to `k` hits for each query, and how many it found.
#[derive(Clone, Copy)]
pub struct Slots {
    pub k: i64,
    pub ids: *mut i64,
    pub distances: *mut f32,
    pub counts: *mut i64,
}

/// Has `search` fill the slots of `queries` queries.
pub fn nearest(queries: usize, k: usize, search: impl FnOnce(Slots) -> Result<()>) -> Result<Hits> {
    // The library would refuse it too, but only after the slots had been allocated.
    let max_k = limits()?.max_k;
    if !(1..=max_k).contains(&k) {
        return Err(Error::invalid(format!("k is {k}, but must be from 1 to {max_k}")));
    }
    let (mut ids, mut distances) = (buffer(queries, k)?, buffer(queries, k)?);
    let mut counts = buffer(queries, 1)?;
    search(Slots {
        k: k.to_raw("k")?,
        ids: ids.as_mut_ptr(),
        distances: distances.as_mut_ptr(),
        counts: counts.as_mut_ptr(),
    })?;
    let spans = counts.iter().enumerate().map(|(i, &count)| i * k..i * k + count as usize);
    Hits::gather(&ids, &distances, spans)
}
