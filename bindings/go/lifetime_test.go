package gpuann

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"testing"
	"time"
)

func TestClosedZeroAndNilObjectsGiveErrClosed(t *testing.T) {
	c := cpu(t)
	index, open := flat(c, 1), flat(c, 1)
	filter, cursor := must(c.AllowIDs(background, nil)), must(index.NewCursor(background, origin, nil))
	copied := *index
	for _, object := range []io.Closer{c, c, index, &copied, filter, cursor, (*Index)(nil), &Filter{}} {
		check(object.Close())
	}
	for _, x := range []*Index{index, &copied, {}, nil} {
		fails(t, x.Add(background, origin, nil), ErrClosed, "index")
		fails(t, failure(x.Read(background, []int64{0})), ErrClosed, "index")
		fails(t, failure(x.SearchRange(background, origin, 1, nil)), ErrClosed, "index")
		fails(t, failure(x.Info()), ErrClosed, "index")
	}
	for _, c := range []*Context{c, {}, nil} {
		fails(t, failure(open.CopyTo(background, c, nil)), ErrClosed, "context")
	}
	for _, f := range []*Filter{filter, {}} {
		options := &SearchOptions{Filter: f}
		fails(t, failure(open.Search(background, origin, 1, options)), ErrClosed, "filter")
	}
	for _, c := range []*Cursor{cursor, {}, nil} {
		fails(t, failure(c.Next(background, 1)), ErrClosed, "cursor")
	}
}

func TestTheLastCallFreesAClosedIndex(t *testing.T) {
	c := cpu(t)
	index := flat(c, 1000)
	held := must(c.Info()).HostBytes
	check(index.Save(background, hook(func() {
		index.Close()
		equal(t, must(c.Info()).HostBytes >= held, true)
	}), FormatNative))
	equal(t, must(c.Info()).HostBytes < held, true)
}

func TestAnUnreachableIndexIsFreed(t *testing.T) {
	c := cpu(t)
	index := flat(c, 1000)
	held := must(c.Info()).HostBytes
	runtime.KeepAlive(index)
	for must(c.Info()).HostBytes >= held {
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
}

func inParallel(tasks ...func()) {
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Add(1)
		go func(task func()) {
			defer running.Done()
			task()
		}(task)
	}
	running.Wait()
}

func TestCloseMayRaceWithSearches(t *testing.T) {
	c := cpu(t)
	for round := 0; round < 20; round++ {
		index, filter := flat(c, 500), must(c.DenyIDs(background, []int64{0}))
		search := func() {
			for {
				hits, err := index.Search(background, origin, 1, &SearchOptions{Filter: filter})
				if errors.Is(err, ErrClosed) {
					return
				}
				equal(t, must(hits, err), [][]Hit{{{1, 1}}})
				runtime.Gosched()
			}
		}
		inParallel(search, search, func() {
			time.Sleep(time.Duration(round) * 50 * time.Microsecond)
			inParallel(func() { index.Close() }, func() { index.Close() }, func() { filter.Close() })
		})
	}
}

func TestGoroutinesShareACursor(t *testing.T) {
	cursor := must(flat(cpu(t), 400).NewCursor(background, origin, nil))
	var seen sync.Map
	take := func() {
		for i := 0; i < 100; i++ {
			_, repeated := seen.LoadOrStore(must(cursor.Next(background, 1))[0].ID, true)
			equal(t, repeated, false)
		}
	}
	inParallel(take, take, take, take)
	equal(t, failure(cursor.Next(background, 1)), io.EOF)
}

func TestADeadlineEndsACallThatIsWaiting(t *testing.T) {
	index := flat(cpu(t), 1)
	// The save holds the index, so the add can only wait.
	check(index.Save(background, hook(func() {
		ctx, cancel := context.WithTimeout(background, 20*time.Millisecond)
		defer cancel()
		equal(t, index.Add(ctx, origin, nil), context.DeadlineExceeded)
	}), FormatNative))
	equal(t, must(index.Info()).Rows, 1)
}

func TestProgressIsReportedAndCanCancel(t *testing.T) {
	index := untrained(cpu(t))
	ctx, cancel := context.WithCancel(background)
	equal(t, index.Train(WithProgress(ctx, func(Progress) { cancel() }), line(100)), context.Canceled)
	equal(t, index.Add(ctx, origin, nil), context.Canceled)
	equal(t, must(index.Info()).Trained, false)

	reports := 0
	check(index.Train(WithProgress(background, func(p Progress) {
		equal(t, p.Task != "" && p.Done <= p.Total, true)
		reports++
	}), line(100)))
	equal(t, reports > 0, true)
}

func TestACallbackThatUnwindsLeavesTheIndexUsable(t *testing.T) {
	c := cpu(t)
	index := untrained(c)
	for want, unwind := range map[any]func(){42: func() { panic(42) }, nil: runtime.Goexit} {
		for _, attempt := range []func(){
			func() { index.Train(WithProgress(background, func(Progress) { unwind() }), line(100)) },
			func() { index.Save(background, hook(unwind), FormatNative) },
			func() { c.Load(background, hook(unwind), 1000, nil) },
		} {
			inParallel(func() {
				defer func() { equal(t, recover(), want) }()
				attempt()
				t.Error("the call returned")
			})
		}
	}
	check(index.Train(background, line(100)))
}
