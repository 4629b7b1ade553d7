version: v2
clean: true
inputs:
  - directory: ../../../proto
managed:
  enabled: true
  override:
    - file_option: go_package
      value: greeting/gen
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: gen
    opt: module=greeting/gen
  - local: [go, run, google.golang.org/grpc/cmd/protoc-gen-go-grpc]
    out: gen
    opt: module=greeting/gen
