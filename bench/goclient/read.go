package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// timeReads reads regions of the latest version one by one, each into new memory, and compares them
// with the source. It returns the time of the reads alone.
func timeReads(ctx context.Context, location string, source []byte, regions []zarr.Region) (time.Duration, error) {
	history, err := client.OpenHistory(ctx, location)
	if err != nil {
		return 0, err
	}
	defer history.Close()
	snapshot, err := history.At(ctx, client.Latest)
	if err != nil {
		return 0, err
	}
	array, err := client.OpenArray[client.Raw](ctx, snapshot, arrayPath)
	if err != nil {
		return 0, err
	}
	var spent time.Duration
	var buffer []byte
	for _, region := range regions {
		began := time.Now()
		cells, err := array.Read(ctx, region)
		spent += time.Since(began)
		if err != nil {
			return 0, err
		}
		if !bytes.Equal(client.BytesOf(cells), cut(source, array.Info(), region, &buffer)) {
			return 0, fmt.Errorf("region %v differs from the source", region)
		}
	}
	return spent, nil
}
