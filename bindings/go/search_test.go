package gpuann

import (
	"io"
	"math"
	"testing"
)

func TestEachQueryGetsOnlyItsHits(t *testing.T) {
	queries := F32{0, 0, 0, 0, float32(math.NaN()), 0, 0, 0, 3, 0, 0, 0}
	hits := must(flat(cpu(t), 2).Search(background, queries, 5, nil))
	equal(t, hits, [][]Hit{{{0, 0}, {1, 1}}, {}, {{1, 4}, {0, 9}}})
	equal(t, cap(hits[0]), 2)
}

func TestBadShapesAreRefused(t *testing.T) {
	c := cpu(t)
	index := flat(c, 2)
	refused(t, failure(index.Search(background, make(F32, 3), 1, nil)), "3 elements")
	refused(t, failure(index.SearchRange(background, make(F32, 5), 1, nil)), "5 elements")
	refused(t, failure(index.SearchRange(background, origin, float32(math.NaN()), nil)), "radius")
	refused(t, failure(index.NewCursor(background, line(2), nil)), "2 vectors")
	refused(t, failure(index.NewCursor(background, nil, nil)), "0 vectors")
	refused(t, failure(c.KNN(background, 0, origin, origin, 1, nil)), "dimension, 0")
	refused(t, failure(c.KNN(background, 4, origin, make(F32, 2), 1, nil)), "queries has 2")
	for _, k := range []int{-1, 0, limits.MaxK + 1, math.MaxInt} {
		refused(t, failure(index.Search(background, origin, k, nil)), "k is")
		refused(t, failure(must(index.NewCursor(background, origin, nil)).Next(background, k)), "k is")
	}
}

func TestScalarCodesGiveCandidatesWithTheirErrors(t *testing.T) {
	options := IndexOptions{Kind: Auto, VectorType: Int8, SecondList: On, Components: 2, Bits: 3}
	index := must(cpu(t).NewIndex(4, &options))
	check(index.Add(background, line(200), nil))
	check(index.Retrain(background, nil))
	queries := F32{float32(math.NaN()), 0, 0, 0, 0, 0, 0, 0}
	found := must(index.SearchCandidates(background, queries, 5, nil))
	equal(t, []int{len(found[0]), len(found[1])}, []int{0, 5})
	for _, each := range found[1] {
		off := math.Abs(float64(each.Distance) - float64(each.ID*each.ID))
		equal(t, each.ErrorBound > 0 && off <= float64(each.ErrorBound), true)
	}
	refused(t, failure(trained(cpu(t), 200).SearchCandidates(background, origin, 5, nil)), "bounds")
	refused(t, failure(index.SearchCandidates(background, origin, -1, nil)), "k is")
}

func TestResultsThatCannotFitAreAnError(t *testing.T) {
	for _, rows := range []int{1 << 40, math.MaxInt} {
		var a arguments
		a.slots(rows, limits.MaxK)
		fails(t, a.err, ErrOutOfMemory, "results")
	}
}

func TestARecallReachesTheLibraryAndAReportComesBack(t *testing.T) {
	index := trained(cpu(t), 200)
	var reports []SearchReport
	ctx := WithSearchReport(background, func(r SearchReport) { reports = append(reports, r) })
	must(index.Search(ctx, origin, 5, &SearchOptions{Probes: 4, Rerank: 20}))
	must(index.Search(ctx, origin, 5, &SearchOptions{Recall: 1}))
	refused(t, failure(index.Search(ctx, origin, 5, &SearchOptions{Recall: 1.5})), "recall is 1.5")
	equal(t, reports, []SearchReport{
		{Probes: 4, RowsScanned: 200, RowsReranked: 20}, {RowsScanned: 200, ExactScans: 1},
	})
	equal(t, must(index.Options()).Recall, 0.95)
}

func TestRowsFromElsewhereAreDrift(t *testing.T) {
	index := trained(cpu(t), 200)
	equal(t, must(index.Info()).Drift < 1.3, true)
	check(index.Add(background, line(400), nil))
	equal(t, must(index.Info()).Drift > 2, true)
}

func TestProbesAndRerankingReachTheLibrary(t *testing.T) {
	index := trained(cpu(t), 200)
	equal(t, len(nearest(index, 200, &SearchOptions{Probes: 1})) < 200, true)
	last := func(rerank int) Hit {
		options := &SearchOptions{Probes: 4, Rerank: rerank}
		return must(index.Search(background, origin, 200, options))[0][199]
	}
	equal(t, last(0), Hit{199, 199 * 199})
	equal(t, last(NoRerank) == last(0), false)
}

func TestFiltersAllowAndDeny(t *testing.T) {
	c, unsorted := cpu(t), []int64{7, 2, 7}
	index := flat(c, 12)
	for filter, want := range map[*Filter][]int64{
		must(c.AllowIDs(background, unsorted)):             {2, 7},
		must(c.AllowIDs(background, nil)):                  nil,
		must(c.DenyIDs(background, []int64{2, 0})):         {1, 3, 4},
		must(c.AllowBits(background, []byte{0b10, 0b100})): {1, 10},
		must(c.DenyBits(background, []byte{0xff})):         {8, 9, 10},
	} {
		equal(t, nearest(index, 3, &SearchOptions{Filter: filter}), want)
	}
	equal(t, unsorted, []int64{7, 2, 7})
	refused(t, failure(c.AllowIDs(background, []int64{-1})), "-1")
}

func TestACursorOutlivesItsIndexAndFilter(t *testing.T) {
	c := cpu(t)
	index, filter := flat(c, 5), must(c.DenyIDs(background, []int64{0}))
	cursor := must(index.NewCursor(background, origin, &SearchOptions{Filter: filter}))
	for _, object := range []io.Closer{c, index, filter} {
		check(object.Close())
	}
	equal(t, idsOf(must(cursor.Next(background, 3))), []int64{1, 2, 3})
	equal(t, idsOf(must(cursor.Next(background, 3))), []int64{4})
	equal(t, failure(cursor.Next(background, 3)), io.EOF)
}

func TestARangeSearchMakesRoomForAllItsHits(t *testing.T) {
	index := flat(cpu(t), 3000)
	near := must(index.SearchRange(background, line(2), 1, nil))
	equal(t, near, [][]Hit{{{0, 0}, {1, 1}}, {{1, 0}, {0, 1}, {2, 1}}})
	all := must(index.SearchRange(background, line(2), math.MaxFloat32, nil))
	equal(t, []int{len(all[0]), len(all[1]), int(all[1][2999].ID)}, []int{3000, 3000, 2999})
}

func TestKNNMixesElementTypes(t *testing.T) {
	options := &KNNOptions{Metric: InnerProduct}
	hits := must(cpu(t).KNN(background, 2, U8{1, 0, 0, 2, 3, 3}, F32{1, -0.5}, 2, options))
	equal(t, hits, [][]Hit{{{2, 1.5}, {0, 1}}})
}

func TestTunedSettingsBecomeTheDefaults(t *testing.T) {
	index := trained(cpu(t), 200)
	tuning := must(index.Tune(background, 5, 0.9, nil))
	equal(t, tuning.Reached && tuning.RecallBound >= 0.9 && tuning.Probes > 0, true)
	check(index.SetSearchDefaults(background, tuning.SearchOptions()))
	options := must(index.Options())
	equal(t, []int{options.Probes, options.Rerank}, []int{tuning.Probes, tuning.Rerank})
}

func TestTuningTakesQueriesAndTheirTruth(t *testing.T) {
	index := trained(cpu(t), 200)
	tune := func(queries Vectors, truth ...int64) (Tuning, error) {
		return index.Tune(background, 1, 0.5, &TuningOptions{Queries: queries, TrueIDs: truth})
	}
	queries, truth := make(F32, 50*dimension), make([]int64, 50)
	equal(t, must(tune(queries, truth...)).Recall, 1)
	equal(t, must(tune(line(2), 150, 150)).Recall, 0)
	refused(t, failure(tune(line(2), 0)), "needs 2 x 1")
	refused(t, failure(tune(nil, 0)), "needs 0 x 1")
}
