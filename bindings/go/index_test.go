package gpuann

import (
	"math"
	"strings"
	"testing"
)

func TestTheLibraryDescribesItself(t *testing.T) {
	equal(t, strings.Contains(readHeader(t), `GPUANN_VERSION "`+Version()+`"`), true)
	equal(t, must(GetLimits()).MaxDimension, 16384)
	fails(t, failure(GetGPUInfo(9999)), ErrUnavailable, "")
	info := must(cpu(t).Info())
	equal(t, []any{info.Devices, info.Threads}, []any{"cpu", 2})
	estimate := must(cpu(t).EstimateMemory(8, 1000, &IndexOptions{Kind: Flat}))
	equal(t, estimate.HostBytes >= 8*4*1000, true)
}

func TestOptionsComeBackAsTheyWereGiven(t *testing.T) {
	options := IndexOptions{
		Kind: IVFPQ, Metric: Cosine, Lists: 7, Subquantizers: 2, Bits: 5, Refine: On,
		VectorType: Float16, Probes: 3, Rerank: NoRerank, ScoringType: Float32,
		PrecomputedTerms: Off, IDStorage: IDsOnDevice32, VectorStorage: VectorsOnHost,
		Distribution: Shards, SecondList: On, Rotation: Off, ExpectedRows: 1000, Seed: math.MaxUint64,
	}
	equal(t, must(must(cpu(t).NewIndex(8, &options)).Options()), options)
}

func TestBadArgumentsAreNamedAndChangeNothing(t *testing.T) {
	c := cpu(t)
	refused(t, failure(NewContext("abacus", nil)), "abacus")
	refused(t, failure(NewContext("cpu\x00", nil)), "NUL")
	refused(t, failure(c.NewIndex(-1, nil)), "dimension")
	refused(t, failure(c.NewIndex(1<<32+4, nil)), "dimension is 4294967300")
	refused(t, failure(c.NewIndex(4, &IndexOptions{Bits: 1 << 32})), "Bits")
	refused(t, failure(c.NewIndex(4, &IndexOptions{Metric: 99})), "metric")

	index := flat(c, 2)
	refused(t, index.Train(background, make(F32, 5)), "5 elements")
	refused(t, index.Add(background, make(U8, 7), nil), "7 elements")
	refused(t, index.Add(background, line(2), []int64{5}), "1 ids for 2 vectors")
	refused(t, index.Add(background, line(1), []int64{}), "0 ids for 1 vectors")
	refused(t, failure(index.Upsert(background, line(1), nil)), "0 ids for 1 vectors")
	refused(t, index.Add(background, F32{0, 0, 0, float32(math.NaN())}, nil), "row 0")
	equal(t, must(index.Info()).Rows, 2)
}

func TestRowsAreChangedAndRead(t *testing.T) {
	index := flat(cpu(t), 3)
	check(index.Add(background, F32{9, 9, 9, 9}, []int64{1 << 40}))
	equal(t, must(index.Upsert(background, make(F32, 8), []int64{1, 5})), 1)
	equal(t, must(index.Remove(background, []int64{0, 2, 99})), 2)
	vectors := must(index.Read(background, []int64{0, 1, 1 << 40}))
	equal(t, vectors, [][]float32{nil, origin, {9, 9, 9, 9}})
	equal(t, cap(vectors[1]), dimension)
}

func TestEmptySlicesAreNoError(t *testing.T) {
	index := flat(cpu(t), 1)
	check(index.Add(background, nil, nil))
	equal(t, must(index.Upsert(background, F32{}, nil)), 0)
	equal(t, must(index.Remove(background, nil)), 0)
	equal(t, len(must(index.Read(background, nil))), 0)
	equal(t, len(must(index.Search(background, nil, 1, nil))), 0)
	equal(t, len(must(index.SearchRange(background, nil, 1, nil))), 0)
}

func TestEveryElementTypeKeepsItsValues(t *testing.T) {
	index := must(cpu(t).NewIndex(1, &IndexOptions{Kind: Flat}))
	for _, vector := range []Vectors{U8{200}, I8{-3}, F16{0x3e00}, BF16{0x4020}} {
		check(index.Add(background, vector, nil))
	}
	want := [][]float32{{200}, {-3}, {1.5}, {2.5}}
	equal(t, must(index.Read(background, []int64{0, 1, 2, 3})), want)
}

// cgo panics on such slices unless each call spells out their address.
func TestArraysInStructsWithPointersAreAccepted(t *testing.T) {
	record := &struct {
		name   *string
		vector [dimension]float32
		ids    [1]int64
		bytes  [1]byte
	}{name: new(string)}
	c, vector, ids := cpu(t), F32(record.vector[:]), record.ids[:]
	index := flat(c, 0)
	check(index.Train(background, vector))
	check(index.Add(background, vector, ids))
	must(index.Upsert(background, vector, ids))
	must(index.Search(background, vector, 1, nil))
	must(index.SearchRange(background, vector, 1, nil))
	must(index.NewCursor(background, vector, nil))
	must(index.Tune(background, 1, 1, &TuningOptions{Queries: vector, TrueIDs: ids}))
	must(c.KNN(background, dimension, vector, vector, 1, nil))
	must(c.AllowIDs(background, ids))
	must(index.Read(background, ids))
	equal(t, must(index.Remove(background, ids)), 1)
	fails(t, failure(c.LoadBytes(background, record.bytes[:], nil)), ErrCorruptData, "")
}

func TestAnIndexIsTrainedFromItsOwnRowsAndCopied(t *testing.T) {
	index := untrained(cpu(t))
	check(index.Add(background, line(100), nil))
	equal(t, must(index.Info()).Trained, false)
	check(index.Retrain(background, &IndexOptions{Lists: 5}))
	equal(t, must(index.Info()).Trained, true)

	copied := must(index.CopyTo(background, cpu(t), &IndexOptions{Probes: 2}))
	must(index.Remove(background, []int64{0}))
	options := must(copied.Options())
	got := []int{options.Lists, options.Probes, copied.Dimension(), must(copied.Info()).Rows}
	equal(t, got, []int{5, 2, dimension, 100})
}
