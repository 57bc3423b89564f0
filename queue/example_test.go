package queue_test

import (
	"encoding/json"
	"fmt"

	"github.com/canaryq/canaryq/queue"
)

func ExampleState_Healthy() {
	for _, state := range []queue.State{queue.Idle, queue.Paused, queue.Blind, queue.NoWorker} {
		fmt.Println(state, state.Healthy())
	}
	// Output:
	// idle true
	// paused true
	// blind false
	// no_worker false
}

// Any Temporal client can pause a queue with this workflow id, signal and input.
func ExampleControl() {
	input, err := json.Marshal(queue.Control{Action: queue.ActionPause})
	fmt.Println(queue.OrchestratorID("mail"), queue.SignalControl, string(input), err)
	// Output: canaryq/mail control {"action":"pause"} <nil>
}
