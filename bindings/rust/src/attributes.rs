//! The attributes of rows.

use crate::call::call;
use crate::convert::{buffer, FromRaw, ToRaw};
use crate::vectors::Rows;
use crate::{sys, Element, Error, Index, Result};

/// Attributes as the library takes them.
struct Packed {
    values: Vec<i64>,
    nulls: Vec<u8>,
}

/// In these methods, `attributes` has [`attribute_count`](Index::attribute_count) values for each
/// row in turn. They are `i64`, or `Option<i64>` if some are null.
impl Index {
    /// As [`add_with_ids`](Self::add_with_ids), for rows that have these attributes. A row that is
    /// written without keeps those of the row that it replaces, and else has them all null.
    pub fn add_with_attributes<T: Element, A: Copy + Into<Option<i64>>>(
        &self,
        vectors: &[T],
        ids: &[i64],
        attributes: &[A],
    ) -> Result<()> {
        self.write_with_attributes(vectors, ids, attributes, sys::GPUANN_OFF).map(drop)
    }

    /// As [`upsert`](Self::upsert), for rows that have these attributes.
    pub fn upsert_with_attributes<T: Element, A: Copy + Into<Option<i64>>>(
        &self,
        vectors: &[T],
        ids: &[i64],
        attributes: &[A],
    ) -> Result<usize> {
        self.write_with_attributes(vectors, ids, attributes, sys::GPUANN_ON)
    }

    /// Changes all the attributes of the rows with these ids, and returns how many of the ids are in
    /// the index.
    pub fn set_attributes<A: Copy + Into<Option<i64>>>(
        &self,
        ids: &[i64],
        attributes: &[A],
    ) -> Result<usize> {
        let packed = self.pack(ids.len(), 0, self.attribute_count(), attributes)?;
        self.set_packed(ids, &packed, sys::GPUANN_ALL_ATTRIBUTES)
    }

    /// As [`set_attributes`](Self::set_attributes), for one attribute, with one value for each id.
    pub fn set_attribute<A: Copy + Into<Option<i64>>>(
        &self,
        ids: &[i64],
        attribute: usize,
        values: &[A],
    ) -> Result<usize> {
        if attribute >= self.attribute_count() {
            let message =
                format!("attribute is {attribute}, but the index has {}", self.attribute_count());
            return Err(Error::invalid(message));
        }
        self.set_packed(ids, &self.pack(ids.len(), attribute, 1, values)?, 1 << attribute)
    }

    /// The attributes of the row with each id, or `None` if it is absent.
    pub fn read_attributes(&self, ids: &[i64]) -> Result<Vec<Option<Vec<Option<i64>>>>> {
        let (rows, count) = (ids.len(), ids.len().to_raw("ids")?);
        let mut values = buffer(rows, self.attribute_count())?;
        let (mut nulls, mut found) = (buffer(rows, 1)?, buffer(rows, 1)?);
        // SAFETY: each output has a row for each id.
        call(|c| unsafe {
            (c.api.index_read_attributes)(
                self.raw(),
                ids.as_ptr(),
                count,
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
                found.as_mut_ptr(),
                c.options,
                c.error,
            )
        })?;
        let unpack = |values: &[i64], nulls: u8| {
            values
                .iter()
                .enumerate()
                .map(|(i, &value)| (nulls >> i & 1 == 0).then_some(value))
                .collect()
        };
        let all = values.chunks(self.attribute_count()).zip(nulls).zip(found);
        Ok(all
            .map(|((values, nulls), found)| (found != 0).then(|| unpack(values, nulls)))
            .collect())
    }

    /// `given` has `width` attributes of each row, from `first` on.
    fn pack<A: Copy + Into<Option<i64>>>(
        &self,
        rows: usize,
        first: usize,
        width: usize,
        given: &[A],
    ) -> Result<Packed> {
        if rows.checked_mul(width) != Some(given.len()) {
            let message =
                format!("there are {} attributes for {rows} rows of {width} each", given.len());
            return Err(Error::invalid(message));
        }
        let mut packed =
            Packed { values: buffer(rows, self.attribute_count())?, nulls: buffer(rows, 1)? };
        for (i, &value) in given.iter().enumerate() {
            let (row, attribute) = (i / width, first + i % width);
            match value.into() {
                Some(value) => packed.values[row * self.attribute_count() + attribute] = value,
                None => packed.nulls[row] |= 1 << attribute,
            }
        }
        Ok(packed)
    }

    fn write_with_attributes<T: Element, A: Copy + Into<Option<i64>>>(
        &self,
        vectors: &[T],
        ids: &[i64],
        attributes: &[A],
        replace: i32,
    ) -> Result<usize> {
        let rows = self.rows("vectors", vectors)?;
        let (Rows { data, element, count }, ids) = (rows, rows.ids(ids)?);
        let Packed { values, nulls } =
            self.pack(rows.len(), 0, self.attribute_count(), attributes)?;
        let mut replaced = 0;
        // SAFETY: each slice holds `count` rows.
        call(|c| unsafe {
            (c.api.index_add_with_attributes)(
                self.raw(),
                data,
                element,
                count,
                ids,
                values.as_ptr(),
                nulls.as_ptr(),
                replace,
                &mut replaced,
                c.options,
                c.error,
            )
        })?;
        Ok(usize::from_raw(replaced))
    }

    fn set_packed(&self, ids: &[i64], packed: &Packed, which: u32) -> Result<usize> {
        let (count, mut found) = (ids.len().to_raw("ids")?, buffer(ids.len(), 1)?);
        // SAFETY: each slice holds a row for each id.
        call(|c| unsafe {
            (c.api.index_set_attributes)(
                self.raw(),
                ids.as_ptr(),
                count,
                packed.values.as_ptr(),
                packed.nulls.as_ptr(),
                which,
                found.as_mut_ptr(),
                c.options,
                c.error,
            )
        })?;
        Ok(found.into_iter().map(usize::from).sum())
    }
}
