# Each example generates its gRPC code from ../../proto. `make setup` at the top installs buf.
export PATH := $(abspath ../../.venv/bin):$(PATH)
PROTOS := $(wildcard ../../proto/stretto_proto/v1/*.proto)

.PHONY: all go java typescript

all: go java typescript
go: go/greeting
java: java/target/.built
typescript: typescript/dist/.built

go/greeting: $(PROTOS) $(wildcard go/*.go) go/go.mod go/buf.gen.yaml
	cd go && buf generate && go build -o greeting .

java/target/.built: $(PROTOS) $(wildcard java/src/main/java/greeting/*) java/pom.xml
	cd java && mvn --quiet --batch-mode compile
	touch $@

typescript/dist/.built: $(PROTOS) $(wildcard typescript/src/*.ts typescript/*.json)
	cd typescript && npm install --no-audit --no-fund && npm run build
	touch $@
