# The programs are static, and one setting keeps one build cache for all targets.
export CGO_ENABLED = 0

PREFIX ?= /usr/local
COMMIT := $(shell git rev-parse --short HEAD 2>/dev/null)
LDFLAGS := -s -w -X main.commit=$(COMMIT)
SCENARIOS = cd test && LAB=1 go test -count=1 -v ./e2e

.PHONY: build vip-all install lab demo test smoke e2e bench lint

# installer-vip runs on the hosts, so it is built for Linux wherever the installer is.
build:
	go build -ldflags '$(LDFLAGS)' -o bin/installer ./cmd/installer
	GOOS=linux go build -ldflags '-s -w' -o bin/installer-vip ./cmd/installer-vip

vip-all:
	for arch in amd64 arm64; do \
		GOOS=linux GOARCH=$$arch go build -ldflags '-s -w' -o bin/vip/installer-vip-linux-$$arch ./cmd/installer-vip || exit; \
	done

install: build vip-all
	install -d $(DESTDIR)$(PREFIX)/bin $(DESTDIR)$(PREFIX)/lib/installer
	install bin/installer $(DESTDIR)$(PREFIX)/bin/
	install bin/vip/installer-vip-linux-* $(DESTDIR)$(PREFIX)/lib/installer/

lab:
	cd test && go build -o ../bin/lab ./cmd/lab

demo: build lab
	bin/lab up
	bin/lab run -- installer apply -f Clusterfile
	@echo 'The lab stays up: try "bin/lab run -- installer status", and end with "bin/lab down".'
	bin/lab run -- kubectl get nodes

test:
	go test ./...
	cd test && go test ./cmd/... ./internal/...

smoke: build lab
	$(SCENARIOS) -timeout 35m -run '^TestSmoke$$'

e2e: build lab
	$(SCENARIOS) -timeout 3h

# For example: make bench BENCH='--runs 5 install noop'
bench: build lab
	cd test && go build -o ../bin/bench ./cmd/bench
	bin/bench $(BENCH)

lint:
	go vet ./...
	cd test && go vet ./...
	golangci-lint run ./...
	cd test && golangci-lint run ./...
	git ls-files '*.sh' .ci/run | xargs shellcheck --external-sources --source-path=SCRIPTDIR
