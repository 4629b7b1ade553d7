package main

import (
	"context"
	"encoding/json"
	"log"
	"strings"
	"time"

	pb "greeting/gen"
)

// A Handler turns a task's input into its output. Its context ends if the task is canceled.
type Handler func(ctx context.Context, inputJSON string) (any, error)

// An attempt is one delivery of a task.
type attempt struct {
	*pb.Delivery
	cancel context.CancelFunc
	// Stays nil if the attempt is canceled.
	result *pb.TaskResult
}

func (a *attempt) work(ctx context.Context, handle Handler) {
	log.Println("Working on", a.TaskId)
	var encoded []byte
	output, err := handle(ctx, a.InputJson)
	if ctx.Err() != nil {
		log.Println("Stopped", a.TaskId)
		return
	}
	if err == nil {
		encoded, err = json.Marshal(output)
	}
	a.result = &pb.TaskResult{TaskId: a.TaskId, Token: a.Token}
	if err == nil {
		a.result.Status, a.result.OutputJson = pb.TaskStatus_TASK_STATUS_COMPLETED, string(encoded)
	} else {
		// Protobuf refuses text that is not UTF-8.
		a.result.Status, a.result.Reason = pb.TaskStatus_TASK_STATUS_FAILED, strings.ToValidUTF8(err.Error(), "?")
	}
	log.Println("Finished", a.TaskId)
}

// beat offers three heartbeats per response timeout, until ctx ends.
func (a *attempt) beat(ctx context.Context, heartbeats chan<- *pb.Heartbeat) {
	interval := time.Duration(a.ResponseTimeoutSeconds) * time.Second / 3
	for interval > 0 && sleep(ctx, interval) == nil {
		select {
		case heartbeats <- &pb.Heartbeat{TaskId: a.TaskId, Token: a.Token}:
		case <-ctx.Done():
		}
	}
}
