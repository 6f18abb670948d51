//! The graph of all rows, and k-means.

use crate::call::call;
use crate::convert::{buffer, ToRaw};
use crate::hits::nearest;
use crate::vectors::Rows;
use crate::{Context, Element, Error, Hits, KmeansOptions, KnnGraphOptions, Result};

/// What [`Context::kmeans`] found. A cluster may be empty, as some must be if few rows are distinct.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Clusters {
    /// One vector for each cluster, row after row.
    pub centroids: Vec<f32>,
    /// For each row, the number of the nearest centroid.
    pub labels: Vec<i64>,
    /// For each row, its distance from that centroid.
    pub distances: Vec<f32>,
}

impl Context {
    /// Finds the `k` nearest other rows of each of `vectors`: no row is its own neighbour, though a
    /// copy of it may be. An id is a row number.
    pub fn knn_graph<T: Element>(
        &self,
        dimension: usize,
        vectors: &[T],
        k: usize,
        options: &KnnGraphOptions,
    ) -> Result<Hits> {
        let rows = Rows::new("vectors", vectors, dimension)?;
        let (dimension, options) = (dimension.to_raw("dimension")?, options.raw()?);
        nearest(rows.len(), k, |slots| {
            // SAFETY: the slice holds whole rows, and there are slots for each.
            call(|c| unsafe {
                (c.api.knn_graph)(
                    self.0.raw(),
                    dimension,
                    rows.data,
                    rows.element,
                    rows.count,
                    slots.k,
                    &options,
                    slots.ids,
                    slots.distances,
                    c.options,
                    c.error,
                )
            })?;
            for row in 0..rows.len() {
                // SAFETY: each row has k slots and a count.
                unsafe {
                    let ids = std::slice::from_raw_parts(slots.ids.add(row * k), k);
                    *slots.counts.add(row) = ids.partition_point(|&id| id >= 0) as i64;
                }
            }
            Ok(())
        })
    }

    /// Divides `vectors` into `clusters` by k-means.
    pub fn kmeans<T: Element>(
        &self,
        dimension: usize,
        vectors: &[T],
        clusters: usize,
        options: &KmeansOptions,
    ) -> Result<Clusters> {
        let rows = Rows::new("vectors", vectors, dimension)?;
        // The library would refuse it too, but only after the centroids had been allocated.
        if clusters > rows.len() {
            let message = format!("clusters is {clusters}, but there are {} vectors", rows.len());
            return Err(Error::invalid(message));
        }
        let mut found = Clusters {
            centroids: buffer(clusters, dimension)?,
            labels: buffer(rows.len(), 1)?,
            distances: buffer(rows.len(), 1)?,
        };
        let (dimension, options) = (dimension.to_raw("dimension")?, options.raw()?);
        let clusters = clusters.to_raw("clusters")?;
        // SAFETY: the slice holds whole rows, and each output has the length that is asked for.
        call(|c| unsafe {
            (c.api.kmeans)(
                self.0.raw(),
                dimension,
                rows.data,
                rows.element,
                rows.count,
                clusters,
                &options,
                found.centroids.as_mut_ptr(),
                found.labels.as_mut_ptr(),
                found.distances.as_mut_ptr(),
                c.options,
                c.error,
            )
        })?;
        Ok(found)
    }
}
