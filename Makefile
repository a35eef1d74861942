# Each target installs the system packages that it lacks.

AARCH64 := aarch64-unknown-linux-gnu
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
NODE := $(CURDIR)/target/node/node_modules
SKIPPED := $(TARGET)/skipped-tests
FIRST_RELEASE := $(TARGET)/0.1.0/target/release/rankscope
export RANKSCOPE_TEST_AARCH64 := $(TARGET)/$(AARCH64)/emulated/rankscope

.PHONY: build demo test aarch64 test-pmu test-cluster test-dist lint bench dist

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

# The tarball and the wheel, on the oldest glibc. It needs root. PROFILE=release tests what `make dist` packs.
test-dist:
	@tools/install-packages build test test-dist
	PROFILE=$(or $(PROFILE),emulated) DIST=$(TARGET)/test-dist tools/dist $(shell uname -m)
	RANKSCOPE_TEST_DIST=$(TARGET)/test-dist cargo test --workspace --locked --test end_to_end -- --ignored packages::

lint:
	@tools/install-packages build lint
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	shellcheck .ci/run tools/* tests/cluster/*
	cppcheck --quiet --error-exitcode=1 --enable=warning,portability --inline-suppr api samples benches/programs
	pyflakes3 tests/programs benches/programs packaging
	mypy --strict --ignore-missing-imports --cache-dir $(TARGET)/mypy benches/programs
	mypy --strict --ignore-missing-imports --allow-subclassing-any --cache-dir $(TARGET)/mypy packaging/spack/packages/rankscope/package.py
	$(NODE)/.bin/tsc --project analyzer/src/output
	NODE_PATH=$(NODE) $(NODE)/.bin/eslint analyzer/src tests/browser

# ONLY=calls runs one comparison.
bench: aarch64 $(FIRST_RELEASE)
	@tools/install-packages build bench
	RANKSCOPE_FIRST_RELEASE=$(FIRST_RELEASE) cargo bench --locked --bench costs -- $(ONLY)

# Version 0.1.0, from the repository's history.
$(FIRST_RELEASE):
	mkdir -p $(TARGET)/0.1.0
	git archive 8918df9 | tar -x -C $(TARGET)/0.1.0
	cd $(TARGET)/0.1.0 && CARGO_TARGET_DIR=target cargo build --release --locked

# ARCHES=x86_64 builds for one machine.
dist:
	tools/dist $(or $(ARCHES),x86_64 aarch64)
