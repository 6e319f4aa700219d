# The programs are static, and one setting keeps one build cache for all targets.
export CGO_ENABLED = 0

PREFIX ?= /usr/local
# A tag on this very commit, or else a version that sorts by the commit's time and before every release.
COMMIT := $(shell git rev-parse --short HEAD 2>/dev/null)
VERSION := $(or \
	$(shell git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null), \
	$(shell TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd.g%h 2>/dev/null), \
	v0.0.0-unknown)
LDFLAGS := -s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)
# What goes under a prefix beside bin/installer, in make install and in every package.
EXTRAS = bin/extras

.PHONY: build extras install dist docs lab demo test smoke e2e chaos conformance bench lint

# installer-vip runs on the hosts, so it is built for Linux wherever the installer is.
build:
	go build -ldflags '$(LDFLAGS)' -o bin/installer ./cmd/installer
	GOOS=linux go build -ldflags '-s -w' -o bin/installer-vip ./cmd/installer-vip

extras: build
	rm -rf $(EXTRAS)
	for arch in amd64 arm64; do \
		GOOS=linux GOARCH=$$arch go build -ldflags '-s -w' -o $(EXTRAS)/lib/installer/installer-vip-linux-$$arch ./cmd/installer-vip || exit; \
	done
	mkdir -p $(addprefix $(EXTRAS)/share/,bash-completion/completions zsh/site-functions fish/vendor_completions.d man/man1 doc/installer)
	bin/installer completion bash >$(EXTRAS)/share/bash-completion/completions/installer
	bin/installer completion zsh >$(EXTRAS)/share/zsh/site-functions/_installer
	bin/installer completion fish >$(EXTRAS)/share/fish/vendor_completions.d/installer.fish
	bin/installer man $(EXTRAS)/share/man/man1
	gzip -9n $(EXTRAS)/share/man/man1/*.1
	cp -R README.md CHANGELOG.md LICENSE Clusterfile.example docs examples $(EXTRAS)/share/doc/installer/
	chmod -R u=rwX,go=rX $(EXTRAS)

# File by file, so that the prefix's own folders keep their modes.
install: extras
	umask 022 && mkdir -p "$(DESTDIR)$(PREFIX)/bin" && install bin/installer "$(DESTDIR)$(PREFIX)/bin/"
	umask 022 && (cd $(EXTRAS) && find . -type f) | while read -r file; do \
		case $$file in ./lib/*) mode=755 ;; *) mode=644 ;; esac; \
		mkdir -p "$(DESTDIR)$(PREFIX)/$${file%/*}" && install -m $$mode $(EXTRAS)/$$file "$(DESTDIR)$(PREFIX)/$$file" || exit; \
	done

# GoReleaser is told the version, since it finds neither that nor the commit in a clone with no remote.
dist: extras
	DIST_VERSION=$(VERSION:v%=%) DIST_LDFLAGS='$(LDFLAGS)' goreleaser release --snapshot --clean --parallelism 2 --timeout 2h

docs:
	go test ./cmd/installer -run Reference -update

lab:
	cd test && go build -o ../bin/lab ./cmd/lab

demo:
	@echo 'demo: step 1 of 3: building the installer and the lab'
	@$(MAKE) --no-print-directory build lab
	@echo 'demo: step 2 of 3: making and booting six hosts'
	bin/lab up --minimal
	@echo 'demo: step 3 of 3: creating the cluster'
	bin/lab run -- installer apply -f Clusterfile
	@echo 'The lab stays up until "bin/lab down". Try: bin/lab run -- installer status'
	bin/lab run -- kubectl get nodes

# The race detector needs cgo, and makes the planner's tests about ten times slower.
test: CGO_ENABLED = $(if $(filter -race,$(GOFLAGS)),1,0)
test:
	go test -timeout 30m ./...
	cd test && go test ./cmd/... ./internal/...

smoke: build lab
	cd test && LAB=1 go test -count=1 -v ./e2e -timeout 35m -run '^TestSmoke$$'

# It goes on from the scenarios that have passed for this code. For example: make e2e E2E='--again TestVIP'
e2e: lab
	cd test && go build -o ../bin/e2e ./cmd/e2e
	bin/e2e $(E2E)

# For example: make chaos SEED=7 MINUTES=60
chaos: build lab
	cd test && go build -o ../bin/chaos ./cmd/chaos
	bin/chaos $(if $(SEED),--seed $(SEED)) $(if $(MINUTES),--minutes $(MINUTES)) $(CHAOS)

# It goes on from the tests that have passed. For example: make conformance CONFORMANCE=--again
conformance: build lab
	cd test && go build -o ../bin/conformance ./cmd/conformance
	bin/conformance $(CONFORMANCE)

# For example: make bench BENCH='--runs 1 install-vpn bytes noop join'
bench: build lab
	cd test && go build -o ../bin/bench ./cmd/bench
	bin/bench $(BENCH)

# The pure core, and what it must not import, directly or through other packages.
PURE = $(addprefix runtime/internal/,op adopt cluster step plan quorum render snapshot record firewall atrest)
IMPURE = pkg/remote $(addprefix runtime/internal/,fleet gateway kube etcd observe health live session engine)

# The linter's cache names files by their paths. One that checkouts share reports on files of another, which may be gone.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint:
	.ci/forbid-imports '$(PURE)' '$(IMPURE)'
	go vet ./...
	cd test && go vet ./...
	golangci-lint run ./...
	cd test && golangci-lint run ./...
	actionlint
	git ls-files '*.sh' .ci | xargs shellcheck --external-sources --source-path=SCRIPTDIR
