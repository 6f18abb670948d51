use crate::*;

const ORIGIN: [f32; DIMENSION] = [0.0; DIMENSION];

#[test]
fn each_query_gets_only_its_hits() {
    let hits = flat(2).search(&[ORIGIN, [f32::NAN; 4], [3.0, 0.0, 0.0, 0.0]].concat(), 5).unwrap();
    assert_eq!(hits.iter().map(ids).collect::<Vec<_>>(), [vec![0, 1], vec![], vec![1, 0]]);
    assert_eq!(hits[2][1], Hit { id: 0, distance: 9.0 });
    assert_eq!((hits.len(), hits.get(2), hits.get(3)), (3, Some(&hits[2]), None));
}

#[test]
fn bad_shapes_are_refused() {
    let (index, options) = (flat(2), SearchOptions::new());
    assert_invalid(index.search(&[0.0; 3], 1), "3 elements");
    assert_invalid(index.search_range(&[0.0; 5], 1.0, &options), "5 elements");
    assert_invalid(index.search_range(&ORIGIN, f32::NAN, &options), "radius");
    assert_invalid(index.cursor(&[0.0; 8], &options), "8 elements");
    assert_invalid(index.cursor::<f32>(&[], &options), "0 elements");
    assert_invalid(cpu().knn(Metric::L2, 0, &ORIGIN, &ORIGIN, 1), "dimension, 0");
    assert_invalid(cpu().knn(Metric::L2, 4, &ORIGIN, &[0.0; 2], 1), "queries has 2");
    for k in [0, limits().unwrap().max_k + 1, usize::MAX] {
        assert_invalid(index.search(&ORIGIN, k), &format!("k is {k}"));
        assert_invalid(index.cursor(&ORIGIN, &options).unwrap().next_batch(k), "k is");
    }
}

#[test]
fn probes_and_reranking_reach_the_library() {
    let index = trained(200);
    let search = |options: SearchOptions| index.search_with(&ORIGIN, 200, &options).unwrap();
    let all = SearchOptions::new().probes(usize::MAX);
    assert!(search(SearchOptions::new().probes(1))[0].len() < 200);
    assert_eq!(search(all)[0][199], Hit { id: 199, distance: 199.0 * 199.0 });
    assert_ne!(search(all.rerank(Rerank::Off)), search(all));
}

#[test]
fn a_recall_reaches_the_library_and_a_report_comes_back() {
    let index = trained(200);
    let search = |options: SearchOptions| index.search_with(&ORIGIN, 5, &options);
    let (hits, report) = with_search_report(|| {
        search(SearchOptions::new().probes(4).rerank(Rerank::Candidates(20))).unwrap();
        search(SearchOptions::new().recall(1.0)).unwrap()
    });
    assert_eq!(ids(&hits[0]), [0, 1, 2, 3, 4]);
    assert_eq!((report.probes, report.rows_scanned), (4, 400));
    assert_eq!((report.rows_reranked, report.exact_scans), (20, 1));
    assert_invalid(search(SearchOptions::new().recall(1.5)), "recall is 1.5");

    assert_eq!(index.options().unwrap().recall, Some(0.95));
    let copy = index.copy_to(&cpu(), &IndexOptions::new().recall(0.9)).unwrap();
    assert_eq!(copy.options().unwrap().recall, Some(0.9));
}

#[test]
fn scalar_codes_give_candidates_with_their_errors() {
    let options = IndexOptions::new().kind(Kind::Auto).vector_type(Precision::I8).second_list(true);
    let index = Index::with_options(&cpu(), DIMENSION, &options.components(2).bits(3)).unwrap();
    index.add(&line(200)).unwrap();
    index.retrain(&IndexOptions::new()).unwrap();
    let chosen = index.options().unwrap();
    assert_eq!(
        (chosen.components, chosen.bits, chosen.second_list),
        (Some(2), Some(3), Some(true))
    );

    let queries = [[f32::NAN; 4], ORIGIN].concat();
    let found = index.search_candidates(&queries, 5, &SearchOptions::new()).unwrap();
    assert_eq!((found[0].len(), found[1].len()), (0, 5));
    for each in &found[1] {
        let off = (each.distance - (each.id * each.id) as f32).abs();
        assert!(each.error_bound > 0.0 && off <= each.error_bound);
    }
    assert_invalid(trained(200).search_candidates(&ORIGIN, 5, &SearchOptions::new()), "bounds");
}

#[test]
fn rows_from_elsewhere_are_drift() {
    let index = trained(200);
    assert!(index.info().unwrap().drift < 1.3);
    index.add(&line(400)).unwrap();
    assert!(index.info().unwrap().drift > 2.0);
}

#[test]
fn filters_allow_and_deny() {
    let (context, index) = (cpu(), flat(12));
    for (filter, expected) in [
        (Filter::allow_ids(&context, &[7, 2, 7]), vec![2, 7]),
        (Filter::allow_ids(&context, &[]), vec![]),
        (Filter::deny_ids(&context, &[2, 0]), vec![1, 3, 4]),
        (Filter::allow_bits(&context, &[0b10, 0b100]), vec![1, 10]),
        (Filter::deny_bits(&context, &[0xff]), vec![8, 9, 10]),
    ] {
        let hits = index.search_with(&ORIGIN, 3, &SearchOptions::new().filter(&filter.unwrap()));
        assert_eq!(ids(&hits.unwrap()[0]), expected);
    }
    assert_invalid(Filter::allow_ids(&context, &[-1]), "-1");
}

#[test]
fn a_cursor_outlives_its_index_and_filter() {
    let mut cursor = {
        let filter = Filter::deny_ids(&cpu(), &[0]).unwrap();
        flat(100).cursor(&ORIGIN, &SearchOptions::new().filter(&filter)).unwrap()
    };
    assert_eq!(ids(&cursor.next_batch(2).unwrap()), [1, 2]);
    let rest: Result<Vec<_>> = cursor.into_iter().collect();
    assert_eq!(ids(&rest.unwrap()), Vec::from_iter(3..100));
}

#[test]
fn a_range_search_makes_room_for_all_its_hits() {
    let (index, options) = (flat(3000), SearchOptions::new());
    let near = index.search_range(&line(2), 4.0, &options).unwrap();
    assert_eq!((ids(&near[0]), ids(&near[1])), (vec![0, 1, 2], vec![1, 0, 2, 3]));
    let all = index.search_range(&line(2), f32::INFINITY, &options).unwrap();
    assert_eq!((ids(&all[0]), all[1].len()), (Vec::from_iter(0..3000), 3000));
}

#[test]
fn knn_mixes_element_types() {
    let hits = cpu().knn(Metric::InnerProduct, 2, &[1u8, 0, 0, 2, 3, 3], &[1.0, -0.5], 2).unwrap();
    assert_eq!(hits[0], [Hit { id: 2, distance: 1.5 }, Hit { id: 0, distance: 1.0 }]);
}
