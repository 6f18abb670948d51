//! Results past k.

use crate::call::call;
use crate::handle::Handle;
use crate::hits::nearest;
use crate::vectors::Rows;
use crate::{sys, Element, Error, Hit, Index, Result, SearchOptions};

/// Hits that an iterator fetches at a time.
const BATCH: usize = 32;

/// The neighbours of one query, for as long as more are wanted. It may outlive its index, its
/// filter and its predicate, and does not hold up changes.
///
/// Each row that is in the index throughout comes exactly once. Unless the search is exact, a later
/// hit may be better than an earlier one.
#[derive(Debug)]
pub struct Cursor(Handle<sys::gpuann_cursor>);

impl Index {
    /// A cursor for one `query`. `options` are those of its first search; later ones look wider.
    pub fn cursor<T: Element>(&self, query: &[T], options: &SearchOptions<'_>) -> Result<Cursor> {
        let (length, dimension) = (query.len(), self.dimension());
        if length != dimension {
            let message = format!("query has {length} elements, but the dimension is {dimension}");
            return Err(Error::invalid(message));
        }
        let (Rows { data, element, .. }, options) = (self.rows("query", query)?, options.raw()?);
        let index = self.raw();
        // SAFETY: the slice holds one row.
        let handle = unsafe {
            Handle::create(
                |api| api.cursor_destroy,
                |c, out| {
                    (c.api.cursor_create)(index, data, element, &options, out, c.options, c.error)
                },
            )
        };
        handle.map(Cursor)
    }
}

impl Cursor {
    /// The next `k` hits, best first. There are fewer only when the index is exhausted.
    pub fn next_batch(&mut self, k: usize) -> Result<Vec<Hit>> {
        let cursor = self.0.raw();
        let hits = nearest(1, k, |s| {
            // SAFETY: there are slots for one query, and no other call has the cursor.
            call(|c| unsafe {
                (c.api.cursor_next)(cursor, s.k, s.ids, s.distances, s.counts, c.options, c.error)
            })
        })?;
        Ok(hits[0].to_vec())
    }
}

impl IntoIterator for Cursor {
    type Item = Result<Hit>;
    type IntoIter = CursorIter;

    fn into_iter(self) -> CursorIter {
        CursorIter { cursor: Some(self), batch: Vec::new().into_iter() }
    }
}

/// The hits of a [`Cursor`], one by one. It ends after an error.
#[derive(Debug)]
pub struct CursorIter {
    cursor: Option<Cursor>,
    batch: std::vec::IntoIter<Hit>,
}

impl Iterator for CursorIter {
    type Item = Result<Hit>;

    fn next(&mut self) -> Option<Result<Hit>> {
        if self.batch.as_slice().is_empty() {
            match self.cursor.as_mut()?.next_batch(BATCH) {
                Ok(batch) => self.batch = batch.into_iter(),
                Err(error) => {
                    self.cursor = None;
                    return Some(Err(error));
                }
            }
        }
        self.batch.next().map(Ok)
    }
}
