package main

import (
	"cmp"
	"context"
	"log"
	"os"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

const maxMessageBytes = 97 << 20

var loopback = regexp.MustCompile(`^(localhost|127\.0\.0\.1|\[::1\]):\d+$`)

// connect uses TLS, with the system's authorities, unless the server is on this machine.
func connect() (*grpc.ClientConn, error) {
	server := cmp.Or(os.Getenv("STRETTO_SERVER"), "127.0.0.1:7400")
	transport := credentials.NewTLS(nil)
	if loopback.MatchString(server) {
		transport = insecure.NewCredentials()
	}
	identity := headers{}
	if namespace := os.Getenv("STRETTO_NAMESPACE"); namespace != "" {
		identity["x-stretto-namespace"] = namespace
	}
	if token := os.Getenv("STRETTO_TOKEN"); token != "" {
		identity["authorization"] = "Bearer " + token
	}
	// The default backs off to two minutes, far past a worker's grace period.
	reconnecting := backoff.DefaultConfig
	reconnecting.MaxDelay = time.Second
	return grpc.NewClient(server,
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(identity),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnecting, MinConnectTimeout: 20 * time.Second}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
	)
}

type headers map[string]string

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return h, nil
}

// RequireTransportSecurity leaves the choice to connect.
func (headers) RequireTransportSecurity() bool { return false }

// retry repeats a call while the server is away or the namespace is over its quota.
func retry[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for {
		reply, err := call()
		if !isTransient(err) || ctx.Err() != nil {
			return reply, err
		}
		log.Println("Trying again:", err)
		if sleep(ctx, time.Second) != nil {
			return reply, err
		}
	}
}

func isTransient(err error) bool {
	switch status.Code(err) {
	case codes.Unavailable, codes.Canceled, codes.Internal, codes.Unknown, codes.ResourceExhausted:
		return true
	}
	return false
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
