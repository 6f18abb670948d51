package gpuann

import (
	"math"
	"testing"
)

// tagged has the attributes i%2 and i in row i, but for the second of row 5, which is null.
func tagged(c *Context) *Index {
	index := must(c.NewIndex(dimension, &IndexOptions{Kind: Flat, Attributes: 2}))
	check(index.AddWithAttributes(background, line(6), nil, Attributes{
		Values: []int64{0, 0, 1, 1, 0, 2, 1, 3, 0, 4, 1, 5},
		Nulls:  []bool{11: true},
	}))
	return index
}

func TestAttributesAreWrittenChangedAndRead(t *testing.T) {
	c := cpu(t)
	index := tagged(c)
	upserted := Attributes{Values: []int64{7, 8, math.MinInt64, 9}}
	equal(t, must(index.UpsertWithAttributes(background, line(2), []int64{0, 9}, upserted)), 1)
	changed := Attributes{Values: []int64{3, 3, 4, 4}, Nulls: []bool{0: true, 3: false}}
	equal(t, must(index.SetAttributes(background, []int64{1, 77}, changed)), 1)
	seconds := Attributes{Values: []int64{3, 4, 6}, Nulls: []bool{2: true}}
	equal(t, must(index.SetAttribute(background, []int64{9, 5, 0}, 1, seconds)), 3)

	copied := must(index.CopyTo(background, c, nil))
	read, found, err := copied.ReadAttributes(background, []int64{0, 1, 77, 9, 5})
	check(err)
	equal(t, read.Values, []int64{7, 0, 0, 3, 0, 0, math.MinInt64, 3, 1, 4})
	equal(t, read.Nulls, []bool{1: true, 2: true, 4: true, 5: true, 9: false})
	equal(t, found, []bool{true, true, false, true, true})
}

func TestEachQueryHasItsOwnPredicate(t *testing.T) {
	c := cpu(t)
	predicates := must(c.NewPredicates(background, []Predicate{
		{Equal(0, 1)}, {NotEqual(1, 2)}, {Less(1, 2)}, {LessOrEqual(1, 2)}, {Greater(1, 2)},
		{GreaterOrEqual(1, 2), Equal(0, 0)}, {In(1, 4, 0, 9)}, {NotIn(1, 4, 0)}, {IsNull(1)},
		{IsNotNull(1)}, {},
	}...))
	expected := [][]int64{
		{1, 3, 5}, {0, 1, 3, 4}, {0, 1}, {0, 1, 2}, {3, 4},
		{2, 4}, {0, 4}, {1, 2, 3}, {5},
		{0, 1, 2, 3, 4}, {0, 1, 2, 3, 4, 5},
	}
	options := &SearchOptions{Predicates: predicates}
	hits := must(tagged(c).Search(background, make(F32, len(expected)*dimension), 6, options))
	for query, ids := range expected {
		equal(t, idsOf(hits[query]), ids)
	}
	predicates.Close()
	fails(t, failure(tagged(c).Search(background, origin, 1, options)), ErrClosed, "predicates")
}

func TestBadAttributesAndPredicatesAreRefused(t *testing.T) {
	c := cpu(t)
	index, one := tagged(c), Attributes{Values: []int64{1, 2}}
	refused(t, index.AddWithAttributes(background, line(2), nil, one), "2 Values for 2 rows")
	short := Attributes{Values: []int64{1, 2}, Nulls: []bool{}}
	refused(t, index.AddWithAttributes(background, line(1), nil, short), "0 Nulls")
	refused(t, failure(index.SetAttribute(background, []int64{0, 1}, -1, one)), "attribute is -1")
	refused(t, failure(index.SetAttribute(background, []int64{0}, 1, one)), "2 Values for 1 rows")
	_, _, err := flat(c, 1).ReadAttributes(background, []int64{0})
	refused(t, err, "no attributes")
	refused(t, failure(c.NewPredicates(background, Predicate{IsNull(8)})), "attribute 8")
	refused(t, failure(c.NewPredicates(background, Predicate{{}})), "comparison 0")
}
