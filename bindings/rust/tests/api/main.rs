//! The safe API, on the CPU.

mod attributes;
mod callbacks;
mod indexes;
mod searches;
mod storage;
mod toolbox;
mod tuning;

use std::fmt::Debug;

use gpuann::*;

const DIMENSION: usize = 4;

fn cpu() -> Context {
    Context::with_options("cpu", &ContextOptions::new().threads(2)).unwrap()
}

/// Row `i` is `(i, 0, 0, 0)`, so its distance from row 0 is `i * i`.
fn line(rows: usize) -> Vec<f32> {
    (0..rows).flat_map(|i| [i as f32, 0.0, 0.0, 0.0]).collect()
}

fn flat(rows: usize) -> Index {
    let options = IndexOptions::new().kind(Kind::Flat);
    let index = Index::with_options(&cpu(), DIMENSION, &options).unwrap();
    index.add(&line(rows)).unwrap();
    index
}

fn untrained() -> Index {
    let options = IndexOptions::new().lists(4).subquantizers(1).bits(4).refine(true);
    Index::with_options(&cpu(), DIMENSION, &options).unwrap()
}

fn trained(rows: usize) -> Index {
    let index = untrained();
    index.train(&line(rows)).unwrap();
    index.add(&line(rows)).unwrap();
    index
}

fn ids(hits: &[Hit]) -> Vec<i64> {
    hits.iter().map(|hit| hit.id).collect()
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[track_caller]
fn assert_invalid<T: Debug>(outcome: Result<T>, words: &str) {
    assert_fails(outcome, ErrorKind::InvalidArgument, words);
}
