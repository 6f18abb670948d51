use crate::*;

#[test]
fn the_library_describes_itself() {
    assert_eq!(version().unwrap(), env!("CARGO_PKG_VERSION"));
    assert_eq!(limits().unwrap().max_dimension, 16384);
    assert_fails(gpu_info(9999), ErrorKind::Unavailable, "");
    let info = cpu().info().unwrap();
    assert_eq!((info.devices.as_str(), info.threads, info.gpu_count), ("cpu", 2, 0));
    let estimate = cpu().estimate_memory(8, &IndexOptions::new().kind(Kind::Flat), 1000).unwrap();
    assert!(estimate.host_bytes >= 8 * 4 * 1000);
}

#[test]
fn options_come_back_as_they_were_given() {
    let options = IndexOptions::new()
        .kind(Kind::IvfPq)
        .metric(Metric::Cosine)
        .lists(7)
        .subquantizers(2)
        .bits(5)
        .refine(true)
        .vector_type(Precision::F16)
        .probes(3)
        .rerank(Rerank::Candidates(50))
        .rotation(false)
        .scoring_type(Precision::F32)
        .precomputed_terms(false)
        .id_storage(IdStorage::Device32)
        .vector_storage(VectorStorage::Host)
        .distribution(Distribution::Shards)
        .second_list(true)
        .expected_rows(1000)
        .seed(u64::MAX);
    assert_eq!(Index::with_options(&cpu(), 8, &options).unwrap().options().unwrap(), options);
}

#[test]
fn bad_arguments_are_named_and_change_nothing() {
    assert_invalid(Context::new("abacus"), "abacus");
    assert_invalid(Context::new("cpu\0"), "NUL");
    assert_invalid(Index::new(&cpu(), 0), "dimension");
    assert_invalid(Index::new(&cpu(), (1 << 32) + 4), "dimension is 4294967300");
    assert_invalid(Index::with_options(&cpu(), 4, &IndexOptions::new().bits(1 << 32)), "bits");

    let index = flat(2);
    assert_invalid(index.train(&[1.0; 5]), "5 elements");
    assert_invalid(index.add(&[1.0; 7]), "7 elements");
    assert_invalid(index.add_with_ids(&[1.0; 8], &[5]), "1 ids for 2 vectors");
    assert_invalid(index.add_with_ids(&[1.0; 4], &[]), "0 ids for 1 vectors");
    assert_invalid(index.upsert(&[1.0; 4], &[5, 6]), "2 ids for 1 vectors");
    assert_invalid(index.add(&[f32::NAN; 4]), "row 0");
    assert_eq!(index.info().unwrap().rows, 2);
}

#[test]
fn a_budget_gives_out_of_memory() {
    let options = ContextOptions::new().host_budget_bytes(1 << 20);
    let outcome = Context::with_options("cpu", &options).and_then(|context| {
        Index::with_options(&context, 64, &IndexOptions::new().kind(Kind::Flat))?
            .add(&[1u8; 1 << 19])
    });
    assert_fails(outcome, ErrorKind::OutOfMemory, "budget");
}

#[test]
fn rows_are_changed_and_read() {
    let index = flat(3);
    index.add_with_ids(&[9.0; 4], &[1 << 40]).unwrap();
    assert_eq!(index.upsert(&[7.0; 8], &[1, 5]).unwrap(), 1);
    assert_eq!(index.remove(&[0, 2, 99]).unwrap(), 2);
    let expected = [None, Some(vec![7.0; 4]), Some(vec![9.0; 4])];
    assert_eq!(index.read(&[0, 1, 1 << 40]).unwrap(), expected);
}

#[test]
fn empty_slices_are_no_error() {
    let index = flat(1);
    index.add::<f32>(&[]).unwrap();
    assert_eq!(index.upsert::<f32>(&[], &[]).unwrap(), 0);
    assert_eq!(index.remove(&[]).unwrap(), 0);
    assert!(index.read(&[]).unwrap().is_empty());
    assert!(index.search::<f32>(&[], 1).unwrap().is_empty());
    assert!(index.search_range::<f32>(&[], 1.0, &SearchOptions::new()).unwrap().is_empty());
}

#[test]
fn every_element_type_keeps_its_values() {
    let index = flat(0);
    index.add(&[200u8; 4]).unwrap();
    index.add(&[-3i8; 4]).unwrap();
    index.add(F16::from_bits_slice(&[0x3e00; 4])).unwrap();
    index.add(&[Bf16(0x4020); 4]).unwrap();
    let expected = [200.0, -3.0, 1.5, 2.5].map(|value| Some(vec![value; 4]));
    assert_eq!(index.read(&[0, 1, 2, 3]).unwrap(), expected);
}

#[test]
fn an_index_is_trained_from_its_own_rows_and_copied() {
    let index = untrained();
    index.add(&line(100)).unwrap();
    assert!(!index.info().unwrap().trained);
    index.retrain(&IndexOptions::new().lists(5)).unwrap();
    assert!(index.info().unwrap().trained);

    let copy = index.copy_to(&cpu(), &IndexOptions::new().probes(2)).unwrap();
    index.remove(&[0]).unwrap();
    let options = copy.options().unwrap();
    assert_eq!((options.lists, options.probes), (Some(5), Some(2)));
    assert_eq!((copy.dimension(), copy.info().unwrap().rows), (DIMENSION, 100));
}

#[test]
fn threads_share_an_index() {
    fn shared<T: Send + Sync>() {}
    shared::<(Context, Index, Filter, Cursor, CancelToken, Hits, Error, SearchOptions)>();

    let index = &flat(10);
    std::thread::scope(|threads| {
        for thread in 1..=4 {
            threads.spawn(move || {
                for id in thread * 100..thread * 100 + 20 {
                    let vector = [id as f32; 4];
                    index.add_with_ids(&vector, &[id]).unwrap();
                    assert_eq!(ids(&index.search(&vector, 1).unwrap()[0]), [id]);
                }
            });
        }
    });
    assert_eq!(index.info().unwrap().rows, 90);
}
