// Quickstart builds an index, then searches, filters, changes and saves it: on the GPU if there is
// one.
//
//	go run ./examples/quickstart
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand"
	"time"

	"gpuann"
)

const rows, dimension = 5000, 16

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func show(title string, hits []gpuann.Hit, nearest int64) {
	fmt.Printf("%-9s %+v\n", title, hits)
	if hits[0].ID != nearest {
		log.Fatalf("the nearest row should be %d", nearest)
	}
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	vectors := make(gpuann.F32, rows*dimension)
	for i := range vectors {
		vectors[i] = rand.Float32()
	}

	devices := must(gpuann.NewContext("auto", nil))
	defer devices.Close()
	info := must(devices.Info())
	fmt.Println("gpuann", gpuann.Version(), "on", info.Devices)
	if info.FallbackReason != "" {
		fmt.Println("no GPU:", info.FallbackReason)
	}

	index := must(devices.NewIndex(dimension, &gpuann.IndexOptions{Kind: gpuann.Auto}))
	defer index.Close()
	check(index.Train(ctx, vectors))
	check(index.Add(ctx, vectors, nil)) // The rows are numbered from 0.

	// The first row serves as the query, so it should find itself.
	query := vectors[:dimension]
	show("nearest:", must(index.Search(ctx, query, 3, nil))[0], 0)
	show("exact:", must(devices.KNN(ctx, dimension, vectors, query, 3, nil))[0], 0)

	filter := must(devices.AllowIDs(ctx, []int64{20, 10, 0}))
	defer filter.Close()
	show("filtered:", must(index.Search(ctx, query, 3, &gpuann.SearchOptions{Filter: filter}))[0], 0)

	must(index.Remove(ctx, []int64{0}))
	must(index.Upsert(ctx, query, []int64{42}))
	saved := must(index.SaveBytes(ctx, gpuann.FormatNative))
	loaded := must(devices.LoadBytes(ctx, saved, nil))
	defer loaded.Close()
	show("changed:", must(loaded.Search(ctx, query, 3, nil))[0], 42)
}
