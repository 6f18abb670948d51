use crate::*;

#[test]
fn the_graph_gives_each_row_only_the_others() {
    let options = KnnGraphOptions::new();
    let graph = cpu().knn_graph(DIMENSION, &line(3), 5, &options).unwrap();
    assert_eq!(graph.iter().map(ids).collect::<Vec<_>>(), [[1, 2], [0, 2], [1, 0]]);
    assert_eq!(graph[2][1], Hit { id: 0, distance: 4.0 });

    let by_product = KnnGraphOptions::new().metric(Metric::InnerProduct).recall(1.0);
    let graph = cpu().knn_graph(1, &[1u8, 2, 3], 1, &by_product).unwrap();
    assert_eq!(graph.iter().map(ids).collect::<Vec<_>>(), [[2], [2], [1]]);

    assert_invalid(cpu().knn_graph(DIMENSION, &[0.0; 5], 1, &options), "5 elements");
    assert_invalid(cpu().knn_graph(DIMENSION, &line(3), usize::MAX, &options), "k is");
    assert_invalid(cpu().knn_graph(DIMENSION, &line(3), 1, &options.recall(2.0)), "recall");
}

#[test]
fn kmeans_finds_two_groups() {
    let (rows, options) = ([0u8, 2, 100, 104], KmeansOptions::new().seed(7).iterations(5));
    let found = cpu().kmeans(1, &rows, 2, &options).unwrap();
    let nearest = found.labels.iter().map(|&label| found.centroids[label as usize]);
    assert_eq!(nearest.collect::<Vec<_>>(), [1.0, 1.0, 102.0, 102.0]);
    assert_eq!(found.distances, [1.0, 1.0, 4.0, 4.0]);

    for clusters in [0, 5, usize::MAX] {
        assert_invalid(cpu().kmeans(1, &rows, clusters, &options), "clusters is");
    }
    assert_invalid(cpu().kmeans(3, &rows, 1, &options), "4 elements");
    assert_invalid(cpu().kmeans(1, &rows, 2, &options.sample_rows(1)), "sample_rows");
}
