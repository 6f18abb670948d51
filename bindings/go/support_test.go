package gpuann

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
)

const dimension = 4

var (
	background = context.Background()
	origin     = make(F32, dimension)
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func failure[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func fails(t *testing.T, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %v with %q", err, kind, words)
	}
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	fails(t, err, ErrInvalidArgument, words)
}

func cpu(t *testing.T) *Context {
	c := must(NewContext("cpu", &ContextOptions{Threads: 2}))
	t.Cleanup(func() { c.Close() })
	return c
}

// line has (i, 0, 0, 0) as row i, whose distance from row 0 is i*i.
func line(rows int) F32 {
	vectors := make(F32, rows*dimension)
	for i := 0; i < rows; i++ {
		vectors[i*dimension] = float32(i)
	}
	return vectors
}

func flat(c *Context, rows int) *Index {
	index := must(c.NewIndex(dimension, &IndexOptions{Kind: Flat}))
	check(index.Add(background, line(rows), nil))
	return index
}

func untrained(c *Context) *Index {
	return must(c.NewIndex(dimension, &IndexOptions{Lists: 4, Subquantizers: 1, Bits: 4, Refine: On}))
}

func trained(c *Context, rows int) *Index {
	index := untrained(c)
	check(index.Train(background, line(rows)))
	check(index.Add(background, line(rows), nil))
	return index
}

func idsOf(hits []Hit) (ids []int64) {
	for _, hit := range hits {
		ids = append(ids, hit.ID)
	}
	return ids
}

// nearest gives the ids of the rows nearest the origin.
func nearest(index *Index, k int, options *SearchOptions) []int64 {
	return idsOf(must(index.Search(background, origin, k, options))[0])
}

// hook is a reader and writer that runs at each transfer.
type hook func()

func (h hook) Write(bytes []byte) (int, error) { h(); return len(bytes), nil }
func (h hook) Read(bytes []byte) (int, error)  { h(); return len(bytes), nil }
