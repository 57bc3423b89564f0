package jobs

import "context"

// A Kind is a kind of job, with the type of its payload. Declare it once, for
// producers and workers alike, and neither a typo nor a wrong payload compiles:
//
//	var Welcome = jobs.Kind[WelcomeArgs]("welcome")
type Kind[T any] string

// Request asks for a job of this kind. Set any options on it, and give it to
// [Enqueue], [EnqueueMany] or a [Graph].
func (k Kind[T]) Request(args T) Request { return Request{Kind: string(k), Payload: args} }

// Enqueue is [Enqueue] for a job with no options.
func (k Kind[T]) Enqueue(ctx context.Context, db DB, args T) (string, error) {
	return Enqueue(ctx, db, k.Request(args))
}

// A Func handles jobs whose payloads are of type T.
type Func[T any] = func(ctx context.Context, job Job, args T) error
