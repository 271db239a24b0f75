package receiver

import (
	"context"
	"slices"
)

// runAndReload is Run. For each new filter it stops and starts again, since the filter also decides what
// the roster says of the site, which half-received files are cancelled, and how mirrors are compared.
func runAndReload(ctx context.Context, c Config) error {
	for {
		running, stop := context.WithCancel(ctx)
		ended, current := make(chan error, 1), c
		current.Worker.Receiver = new(*c.Worker.Receiver) // which run changes
		go func() { ended <- run(running, current) }()
		for changed := false; !changed; {
			select {
			case err := <-ended:
				stop()
				return err
			case f := <-c.Filters:
				changed = !slices.Equal(f.Include, c.Worker.Filter.Include) || !slices.Equal(f.Exclude, c.Worker.Filter.Exclude)
				c.Worker.Filter = f
				c.Worker.Log.Info("reloaded the filters", "include", f.Include, "exclude", f.Exclude)
			}
		}
		stop()
		if err := <-ended; err != nil || ctx.Err() != nil {
			return err
		}
	}
}
