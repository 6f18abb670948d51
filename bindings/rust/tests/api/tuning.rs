use crate::*;

#[test]
fn tuned_settings_become_the_defaults() {
    let index = trained(200);
    let tuning = index.tune(5, 0.9, &TuningOptions::new()).unwrap();
    assert!(tuning.reached && tuning.recall_bound >= 0.9 && tuning.probes.is_some());
    index.set_search_defaults(&tuning.search_options()).unwrap();
    let options = index.options().unwrap();
    assert_eq!((options.probes, options.rerank), (tuning.probes, tuning.rerank));

    index.set_search_defaults(&SearchOptions::new().rerank(Rerank::Off)).unwrap();
    assert_eq!(index.options().unwrap().rerank, Some(Rerank::Off));
}

#[test]
fn tuning_takes_queries_their_truth_and_a_filter() {
    let (index, filter) = (trained(200), Filter::allow_ids(&cpu(), &[150]).unwrap());
    let options = TuningOptions::new().batch(1);
    let tune = |truth, options| index.tune_with_queries(&line(2), Some(truth), 1, 0.5, &options);
    assert_eq!(tune(&[150, 150], options).unwrap().recall, 0.0);
    assert_eq!(tune(&[150, 150], options.filter(&filter)).unwrap().recall, 1.0);
    assert_invalid(tune(&[0], options), "needs 2 x 1");
    assert_invalid(index.tune_with_queries::<f32>(&[], Some(&[]), 1, 0.5, &options), "");
}
