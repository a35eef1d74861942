# Each target installs the system packages that it lacks.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PACKAGE := rankscope-$(VERSION)-$(shell uname -m)-linux

AARCH64 := aarch64-unknown-linux-gnu
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
SKIPPED := $(TARGET)/skipped-tests
FIRST_RELEASE := $(TARGET)/0.1.0/target/release/rankscope
export RANKSCOPE_TEST_AARCH64 := $(TARGET)/$(AARCH64)/emulated/rankscope

.PHONY: build demo test aarch64 test-pmu test-cluster lint bench dist

build:
	@tools/install-packages build
	cargo build --release --locked

demo: build
	@tools/install-packages demo
	@tools/demo

test:
	@tools/install-packages build test
	@rm -f $(SKIPPED)
	RANKSCOPE_TEST_SKIPPED=$(SKIPPED) cargo test --workspace --locked
	@test ! -e $(SKIPPED) || { echo "These are counted above, but have not passed:"; cat $(SKIPPED); }

aarch64:
	@tools/install-packages build aarch64
	@test -d "$$(rustc --print target-libdir --target $(AARCH64))" || rustup target add $(AARCH64)
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
		cargo build --locked --profile emulated --target $(AARCH64)

# Hardware counters, on an emulated AArch64 machine that has a PMU.
test-pmu: aarch64
	cargo test --workspace --locked --test end_to_end -- --ignored pmu::

# Two hosts in namespaces, and a private Slurm. It needs root.
test-cluster:
	@tools/install-packages build cluster
	cargo test --workspace --locked --test end_to_end -- --ignored cluster::

lint:
	@tools/install-packages build lint
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	shellcheck .ci/run tools/* tests/cluster/*
	cppcheck --quiet --error-exitcode=1 --enable=warning,portability --inline-suppr api samples benches/programs
	pyflakes3 tests/programs benches/programs
	mypy --strict --ignore-missing-imports --cache-dir $(TARGET)/mypy benches/programs

# ONLY=calls runs one comparison.
bench: aarch64 $(FIRST_RELEASE)
	@tools/install-packages build bench
	RANKSCOPE_FIRST_RELEASE=$(FIRST_RELEASE) cargo bench --locked --bench costs -- $(ONLY)

# Version 0.1.0, from the repository's history.
$(FIRST_RELEASE):
	mkdir -p $(TARGET)/0.1.0
	git archive 8918df9 | tar -x -C $(TARGET)/0.1.0
	cd $(TARGET)/0.1.0 && CARGO_TARGET_DIR=target cargo build --release --locked

dist: build
	rm -rf dist/$(PACKAGE)
	install -D target/release/rankscope dist/$(PACKAGE)/bin/rankscope
	install -D -m 644 -t dist/$(PACKAGE)/share/doc/rankscope README.md CHANGELOG.md LICENSE-*
	dist/$(PACKAGE)/bin/rankscope manuals dist/$(PACKAGE)/share
	cp -r api docs samples sets dist/$(PACKAGE)/share/doc/rankscope/
	tar -C dist --owner=0 --group=0 -czf dist/$(PACKAGE).tar.gz $(PACKAGE)
