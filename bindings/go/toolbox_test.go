package gpuann

import (
	"math"
	"testing"
)

func TestTheGraphGivesEachRowOnlyTheOthers(t *testing.T) {
	c := cpu(t)
	graph := must(c.KNNGraph(background, dimension, line(3), 5, nil))
	equal(t, graph, [][]Hit{{{1, 1}, {2, 4}}, {{0, 1}, {2, 1}}, {{1, 1}, {0, 4}}})
	graph = must(c.KNNGraph(background, 1, U8{1, 2, 3}, 1, &KNNGraphOptions{Metric: InnerProduct}))
	equal(t, graph, [][]Hit{{{2, 3}}, {{2, 6}}, {{1, 6}}})

	refused(t, failure(c.KNNGraph(background, dimension, make(F32, 5), 1, nil)), "5 elements")
	refused(t, failure(c.KNNGraph(background, dimension, line(3), math.MaxInt, nil)), "k is")
	refused(t, failure(c.KNNGraph(background, 1, origin, 1, &KNNGraphOptions{Recall: 2})), "recall")
}

func TestKMeansFindsTwoGroups(t *testing.T) {
	c, rows := cpu(t), U8{0, 2, 100, 104}
	found := must(c.KMeans(background, 1, rows, 2, nil))
	var centres []float32
	for _, label := range found.Labels {
		centres = append(centres, found.Centroids[label])
	}
	equal(t, centres, []float32{1, 1, 102, 102})
	equal(t, found.Distances, []float32{1, 1, 4, 4})

	for _, clusters := range []int{-1, 0, 5, math.MaxInt} {
		refused(t, failure(c.KMeans(background, 1, rows, clusters, nil)), "clusters is")
	}
	refused(t, failure(c.KMeans(background, 0, rows, 1, nil)), "dimension, 0")
	refused(t, failure(c.KMeans(background, 1, rows, 2, &KMeansOptions{SampleRows: 1})), "sample_rows")
}
