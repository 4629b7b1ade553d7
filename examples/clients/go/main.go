// Greeting registers a workflow, serves its task, runs it once and prints its output.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	pb "greeting/gen"
)

func main() {
	log.SetFlags(0)
	input := `{"name": "world"}`
	if len(os.Args) > 1 {
		input = os.Args[1]
	}
	if err := run(input); err != nil {
		log.Fatal(err)
	}
}

func run(input string) error {
	definition, err := os.ReadFile("../greeting.json")
	if err != nil {
		return err
	}
	conn, err := connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	// Tried once, so that a wrong address is reported at once.
	registered, err := pb.NewDefinitionServiceClient(conn).RegisterWorkflowDefinition(
		ctx, &pb.RegisterWorkflowDefinitionRequest{DefinitionJson: string(definition)})
	if err != nil {
		return err
	}

	served := make(chan error)
	go func() {
		err := NewWorker(conn, "greet", greet).Run(ctx)
		stop()
		served <- err
	}()
	output, err := execute(ctx, pb.NewWorkflowServiceClient(conn), registered.Name, input)
	if err == nil {
		fmt.Println(output)
	}
	stop()
	return errors.Join(<-served, err)
}

func execute(ctx context.Context, workflows pb.WorkflowServiceClient, name, input string) (string, error) {
	// Every try carries the same request id, so the workflow starts once.
	start := &pb.StartWorkflowRequest{Name: name, InputJson: input, RequestId: rand.Text()}
	started, err := retry(ctx, func() (*pb.StartWorkflowResponse, error) {
		return workflows.StartWorkflow(ctx, start)
	})
	if err != nil {
		return "", err
	}
	log.Println("Started", started.WorkflowId)

	get := &pb.GetWorkflowRequest{WorkflowId: started.WorkflowId, Wait: true, IncludeOutput: true}
	ended, err := retry(ctx, func() (*pb.GetWorkflowResponse, error) {
		return workflows.GetWorkflow(ctx, get)
	})
	if err != nil {
		return "", err
	}
	if ended.Workflow.Status != pb.WorkflowStatus_WORKFLOW_STATUS_COMPLETED {
		return "", fmt.Errorf("the workflow did not complete: %s", ended.Workflow.Reason)
	}
	return ended.Workflow.GetOutputJson(), nil
}

func greet(ctx context.Context, inputJSON string) (any, error) {
	var input struct {
		Name    string `json:"name"`
		PauseMs int    `json:"pauseMs"`
	}
	if err := json.Unmarshal([]byte(inputJSON), &input); err != nil {
		return nil, err
	}
	if input.Name == "" {
		return nil, errors.New("the input needs a name")
	}
	if err := sleep(ctx, time.Duration(input.PauseMs)*time.Millisecond); err != nil {
		return nil, err
	}
	return map[string]string{"greeting": "Hello, " + input.Name + ", from Go!"}, nil
}
