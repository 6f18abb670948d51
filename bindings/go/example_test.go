package gpuann_test

import (
	"context"
	"fmt"
	"log"

	"gpuann"
)

func Example() {
	ctx := context.Background()
	devices, err := gpuann.NewContext("auto", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer devices.Close()

	index, err := devices.NewIndex(2, &gpuann.IndexOptions{Kind: gpuann.Flat})
	if err != nil {
		log.Fatal(err)
	}
	defer index.Close()

	if err := index.Add(ctx, gpuann.F32{0, 0, 3, 4}, []int64{10, 20}); err != nil {
		log.Fatal(err)
	}
	hits, err := index.Search(ctx, gpuann.F32{3, 3}, 1, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", hits[0])
	// Output: [{ID:20 Distance:1}]
}
