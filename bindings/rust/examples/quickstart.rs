//! Builds an index, then searches, filters, changes and saves it: on the GPU if there is one.
//!
//!     cargo run --example quickstart

use gpuann::{Context, Filter, Format, Index, IndexOptions, Kind, Metric, SearchOptions};

const ROWS: usize = 5000;
const DIMENSION: usize = 16;

fn main() -> gpuann::Result<()> {
    let vectors: Vec<f32> =
        (0..ROWS * DIMENSION).map(|i| (i as f64).powi(2).sin() as f32).collect();

    let context = Context::new("auto")?;
    let info = context.info()?;
    println!("gpuann {} on {}", gpuann::version()?, info.devices);
    if !info.fallback_reason.is_empty() {
        println!("no GPU: {}", info.fallback_reason);
    }

    let index = Index::with_options(&context, DIMENSION, &IndexOptions::new().kind(Kind::Auto))?;
    index.train(&vectors)?;
    index.add(&vectors)?; // The rows are numbered from 0.

    // The first row serves as the query, so it should find itself.
    let query = &vectors[..DIMENSION];
    let hits = index.search(query, 3)?;
    println!("nearest:  {:?}", &hits[0]);
    assert_eq!(hits[0][0].id, 0);

    let exact = context.knn(Metric::L2, DIMENSION, &vectors, query, 3)?;
    println!("exact:    {:?}", &exact[0]);

    let filter = Filter::allow_ids(&context, &[10, 20, 30])?;
    let hits = index.search_with(query, 3, &SearchOptions::new().filter(&filter))?;
    println!("filtered: {:?}", &hits[0]);

    index.remove(&[0])?;
    index.upsert(query, &[42])?;
    let saved = index.to_bytes(Format::Native)?;
    let loaded = Index::from_bytes(&context, &saved, &IndexOptions::new())?;
    let hits = loaded.search(query, 3)?;
    println!("changed:  {:?}", &hits[0]);
    assert_eq!(hits[0][0].id, 42);
    Ok(())
}
