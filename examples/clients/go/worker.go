package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"

	pb "greeting/gen"
)

const (
	slots          = 4
	goodbyeTimeout = 5 * time.Second
)

type resultKey struct{ taskID, token string }

// A Worker serves one task type. Only the goroutine that calls Run touches its maps.
type Worker struct {
	tasks             pb.TaskServiceClient
	taskType, session string
	handle            Handler
	running           map[string]*attempt
	unacknowledged    map[resultKey]*pb.TaskResult
	finished          chan *attempt
	heartbeats        chan *pb.Heartbeat
}

func NewWorker(conn *grpc.ClientConn, taskType string, handle Handler) *Worker {
	return &Worker{
		tasks:          pb.NewTaskServiceClient(conn),
		taskType:       taskType,
		session:        rand.Text(),
		handle:         handle,
		running:        map[string]*attempt{},
		unacknowledged: map[resultKey]*pb.TaskResult{},
		finished:       make(chan *attempt),
		heartbeats:     make(chan *pb.Heartbeat),
	}
}

// Run serves tasks until ctx ends, and then says goodbye. It fails if the server turns it away.
func (w *Worker) Run(ctx context.Context) error {
	_, err := retry(ctx, func() (any, error) { return nil, w.stream(ctx) })
	if isTransient(err) {
		log.Println("Left without a goodbye:", err)
		return nil
	}
	return err
}

func (w *Worker) stream(ctx context.Context) error {
	// The stream outlives ctx by as long as the goodbye may take.
	streamCtx, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(goodbyeTimeout, hangUp) })()
	stream, err := w.tasks.StreamTasks(streamCtx)
	if err != nil {
		return err
	}
	responses, ended := make(chan *pb.StreamTasksResponse), make(chan error)
	go func() {
		for {
			response, err := stream.Recv()
			if err != nil {
				ended <- err
				return
			}
			responses <- response
		}
	}()

	// Send's errors are dropped, since Recv tells why a stream broke.
	_ = stream.Send(w.hello())
	for _, result := range w.unacknowledged {
		_ = stream.Send(&pb.StreamTasksRequest{Results: []*pb.TaskResult{result}})
	}
	for leaving := ctx.Done(); ; {
		var request *pb.StreamTasksRequest
		select {
		case response := <-responses:
			w.receive(ctx, response)
		case done := <-w.finished:
			request = w.report(done)
		case beat := <-w.heartbeats:
			request = &pb.StreamTasksRequest{Heartbeats: []*pb.Heartbeat{beat}}
		case <-leaving:
			request, leaving = w.goodbye(), nil
		case err := <-ended:
			if err == io.EOF && leaving == nil {
				return nil
			}
			return err
		}
		if request != nil {
			_ = stream.Send(request)
		}
	}
}

// hello names every task that this worker holds, so that none is handed out again.
func (w *Worker) hello() *pb.StreamTasksRequest {
	host, _ := os.Hostname()
	hello := &pb.Hello{SessionId: w.session, WorkerId: fmt.Sprintf("%s:%d", host, os.Getpid())}
	for taskID := range w.running {
		hello.Held = append(hello.Held, &pb.HeldTask{TaskId: taskID, TaskType: w.taskType})
	}
	for key := range w.unacknowledged {
		hello.Held = append(hello.Held, &pb.HeldTask{TaskId: key.taskID, TaskType: w.taskType})
	}
	credit := &pb.Credit{Slots: map[string]int32{w.taskType: slots}, TotalSlots: slots}
	return &pb.StreamTasksRequest{Hello: hello, Credit: credit}
}

func (w *Worker) goodbye() *pb.StreamTasksRequest {
	goodbye := &pb.Goodbye{}
	for taskID := range w.running {
		goodbye.AbandonedTaskIds = append(goodbye.AbandonedTaskIds, taskID)
	}
	clear(w.running)
	return &pb.StreamTasksRequest{Goodbye: goodbye}
}

func (w *Worker) receive(ctx context.Context, response *pb.StreamTasksResponse) {
	for _, ack := range response.Acknowledgements {
		delete(w.unacknowledged, resultKey{ack.TaskId, ack.Token})
		if ack.Verdict != pb.Verdict_VERDICT_ACCEPTED {
			log.Println("The result of", ack.TaskId, "did not count:", ack.Verdict, ack.Detail)
		}
	}
	if ctx.Err() != nil {
		return // The goodbye hands back what arrives now.
	}
	for _, delivery := range response.Deliveries {
		if older := w.running[delivery.TaskId]; older != nil {
			older.cancel()
		}
		taskCtx, cancel := context.WithCancel(ctx)
		started := &attempt{Delivery: delivery, cancel: cancel}
		w.running[delivery.TaskId] = started
		go started.beat(taskCtx, w.heartbeats)
		go func() {
			started.work(taskCtx, w.handle)
			cancel()
			select {
			case w.finished <- started:
			case <-ctx.Done():
			}
		}()
	}
	for _, taskID := range response.CanceledTaskIds {
		if canceled := w.running[taskID]; canceled != nil {
			canceled.cancel()
		}
	}
}

// report frees an attempt's slot, with its result or else a release.
func (w *Worker) report(done *attempt) *pb.StreamTasksRequest {
	if w.running[done.TaskId] != done {
		return nil // Abandoned, or replaced by a later delivery.
	}
	delete(w.running, done.TaskId)
	if done.result == nil {
		return &pb.StreamTasksRequest{ReleasedTaskIds: []string{done.TaskId}}
	}
	w.unacknowledged[resultKey{done.TaskId, done.Token}] = done.result
	return &pb.StreamTasksRequest{Results: []*pb.TaskResult{done.result}}
}
