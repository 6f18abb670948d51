//! Building, changing and reading indexes.

use std::ptr::{null, null_mut};

use crate::call::{call, Call};
use crate::convert::{blank, buffer, FromRaw, ToRaw};
use crate::handle::Handle;
use crate::vectors::Rows;
use crate::{sys, Context, Element, IndexInfo, IndexOptions, Result};

/// Vectors with ids, to be searched.
///
/// Every method takes `&self`, so threads share an index with no lock of their own. Searches run
/// side by side, changes take turns, and a search sees a change whole or not at all.
#[derive(Debug)]
pub struct Index {
    handle: Handle<sys::gpuann_index>,
    dimension: usize,
    attributes: usize,
}

impl Index {
    /// An empty IVF-PQ index under L2, which must be trained before it takes rows.
    pub fn new(context: &Context, dimension: usize) -> Result<Self> {
        Self::with_options(context, dimension, &IndexOptions::new())
    }

    /// An empty index of vectors with `dimension` components.
    pub fn with_options(
        context: &Context,
        dimension: usize,
        options: &IndexOptions,
    ) -> Result<Self> {
        let (dimension, options) = (dimension.to_raw("dimension")?, options.raw()?);
        let context = context.0.raw();
        // SAFETY: the context and the options outlive the call.
        unsafe {
            Self::create(|c, out| (c.api.index_create)(context, dimension, &options, out, c.error))
        }
    }

    /// An independent copy in `context`: this is how an index moves between the CPU and GPUs.
    /// Options that are set replace the index's, unless they are fixed for life.
    pub fn copy_to(&self, context: &Context, options: &IndexOptions) -> Result<Self> {
        let (context, options) = (context.0.raw(), options.raw()?);
        // SAFETY: the handles and the options outlive the call.
        unsafe {
            Self::create(|c, out| {
                (c.api.index_copy)(self.raw(), context, &options, out, c.options, c.error)
            })
        }
    }

    /// The number of components of each vector.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// The number of attributes of each row.
    pub fn attribute_count(&self) -> usize {
        self.attributes
    }

    /// Its rows, state and memory.
    pub fn info(&self) -> Result<IndexInfo> {
        // SAFETY: the struct has its size.
        unsafe {
            let mut info = blank();
            call(|c| (c.api.index_get_info)(self.raw(), &mut info, null_mut(), c.error))?;
            Ok(IndexInfo::from_raw(info))
        }
    }

    /// Its options, with the defaults resolved. Those that training chooses are `None` until then.
    pub fn options(&self) -> Result<IndexOptions> {
        // SAFETY: the struct has its size.
        unsafe {
            let mut options = blank();
            call(|c| (c.api.index_get_info)(self.raw(), null_mut(), &mut options, c.error))?;
            Ok(IndexOptions::from_raw(options))
        }
    }

    /// Learns the lists and codebooks from a sample of `vectors`, and adds no row. The index must
    /// be empty.
    pub fn train<T: Element>(&self, vectors: &[T]) -> Result<()> {
        let Rows { data, element, count } = self.rows("vectors", vectors)?;
        // SAFETY: the slice holds `count` rows.
        call(|c| unsafe {
            (c.api.index_train)(self.raw(), data, element, count, c.options, c.error)
        })
    }

    /// Trains an index that has `refine` on from its own rows, while searches go on. `lists` and
    /// `probes` are chosen anew unless `options` gives them. It may also change the `kind`,
    /// `second_list`, and the `components` and `bits` of a scalar code.
    pub fn retrain(&self, options: &IndexOptions) -> Result<()> {
        let options = options.raw()?;
        // SAFETY: the options outlive the call.
        call(|c| unsafe { (c.api.index_retrain)(self.raw(), &options, c.options, c.error) })
    }

    /// Adds `vectors`, numbered on from the largest id that the index has held, or from 0. The
    /// index must be trained, unless it has `refine` on.
    pub fn add<T: Element>(&self, vectors: &[T]) -> Result<()> {
        self.add_rows(vectors, None)
    }

    /// As [`add`](Self::add), with one non-negative id for each vector. An id that is repeated, or
    /// is in the index already, fails the call.
    pub fn add_with_ids<T: Element>(&self, vectors: &[T], ids: &[i64]) -> Result<()> {
        self.add_rows(vectors, Some(ids))
    }

    /// Adds `vectors`, each replacing any row that has its id, and returns how many replaced one.
    pub fn upsert<T: Element>(&self, vectors: &[T], ids: &[i64]) -> Result<usize> {
        let rows = self.rows("vectors", vectors)?;
        let (Rows { data, element, count }, ids) = (rows, rows.ids(ids)?);
        let mut replaced = 0;
        // SAFETY: both slices hold `count` rows.
        call(|c| unsafe {
            (c.api.index_upsert)(
                self.raw(),
                data,
                element,
                count,
                ids,
                &mut replaced,
                c.options,
                c.error,
            )
        })?;
        Ok(usize::from_raw(replaced))
    }

    /// Removes the rows with these ids, and returns how many there were.
    pub fn remove(&self, ids: &[i64]) -> Result<usize> {
        let (ids, count) = (ids.as_ptr(), ids.len().to_raw("ids")?);
        let mut removed = 0;
        // SAFETY: there are `count` ids.
        call(|c| unsafe {
            (c.api.index_remove)(self.raw(), ids, count, &mut removed, c.options, c.error)
        })?;
        Ok(usize::from_raw(removed))
    }

    /// The vector with each id, or `None` if it is absent: as it is stored, or else decoded from
    /// its code. Under cosine it has been normalised.
    pub fn read(&self, ids: &[i64]) -> Result<Vec<Option<Vec<f32>>>> {
        let count = ids.len().to_raw("ids")?;
        let (mut vectors, mut found) = (buffer(ids.len(), self.dimension)?, buffer(ids.len(), 1)?);
        // SAFETY: both outputs have a row for each id.
        call(|c| unsafe {
            let (vectors, found) = (vectors.as_mut_ptr(), found.as_mut_ptr());
            (c.api.index_read)(self.raw(), ids.as_ptr(), count, vectors, found, c.options, c.error)
        })?;
        let rows = vectors.chunks(self.dimension).zip(found);
        Ok(rows.map(|(vector, found)| (found != 0).then(|| vector.to_vec())).collect())
    }

    fn add_rows<T: Element>(&self, vectors: &[T], ids: Option<&[i64]>) -> Result<()> {
        let rows = self.rows("vectors", vectors)?;
        let ids = ids.map_or(Ok(null()), |ids| rows.ids(ids))?;
        let Rows { data, element, count } = rows;
        // SAFETY: both slices hold `count` rows.
        call(|c| unsafe {
            (c.api.index_add)(self.raw(), data, element, count, ids, c.options, c.error)
        })
    }

    /// # Safety
    /// On success, `create` must write a new index to its second argument.
    pub(crate) unsafe fn create(
        create: impl FnOnce(Call, *mut *mut sys::gpuann_index) -> sys::gpuann_status,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let handle = unsafe { Handle::create(|api| api.index_destroy, create) }?;
        let mut index = Self { handle, dimension: 0, attributes: 0 };
        index.dimension = index.info()?.dimension;
        index.attributes = index.options()?.attributes.unwrap_or(0);
        Ok(index)
    }

    pub(crate) fn raw(&self) -> *mut sys::gpuann_index {
        self.handle.raw()
    }

    pub(crate) fn rows<T: Element>(&self, name: &str, elements: &[T]) -> Result<Rows> {
        Rows::new(name, elements, self.dimension)
    }
}
