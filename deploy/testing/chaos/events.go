package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/event"
)

func (r *run) eventsTopic() string { return r.Topic + ".events" }

// checkEvents reads the events until the newest generation of every path has been announced as
// published. It fails if a generation was announced under two ids.
func (r *run) checkEvents(ctx context.Context) error {
	files, err := r.Files(ctx)
	if err != nil {
		return err
	}
	awaited := map[string]bool{}
	for _, f := range files {
		awaited[f.Path+" "+f.ID] = true
	}
	client, err := r.KafkaClient(kgo.ConsumeTopics(r.eventsTopic()))
	if err != nil {
		return err
	}
	defer client.Close()
	ids := map[string]string{}
	for len(awaited) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("wait for the events of %q: %w", slices.Sorted(maps.Keys(awaited)), err)
		}
		for _, record := range fetches.Records() {
			e, err := event.Decode(record.Value)
			if err != nil {
				return err
			}
			if e.Type != event.TypePublished {
				continue
			}
			generation := e.Data.Path + " " + e.Data.ID
			if id, seen := ids[generation]; seen && id != e.ID {
				return fmt.Errorf("%s was announced as %s and as %s", generation, id, e.ID)
			}
			ids[generation] = e.ID
			delete(awaited, generation)
		}
	}
	fmt.Printf("%d generations were announced as published, each under one id\n", len(ids))
	return nil
}
