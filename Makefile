# Each target installs the system packages that it lacks.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PACKAGE := rankscope-$(VERSION)-$(shell uname -m)-linux

.PHONY: build demo test lint bench dist

build:
	@tools/install-packages build
	cargo build --release --locked

demo: build
	@tools/install-packages demo
	@tools/demo

test:
	@tools/install-packages build test
	cargo test --workspace --locked

lint:
	@tools/install-packages build lint
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	shellcheck .ci/run tools/*
	cppcheck --quiet --error-exitcode=1 --enable=warning,portability --inline-suppr samples benches/programs
	pyflakes3 tests/programs

# ONLY=calls runs one comparison.
bench:
	@tools/install-packages build bench
	cargo bench --locked --bench costs -- $(ONLY)

dist: build
	rm -rf dist/$(PACKAGE)
	install -D target/release/rankscope dist/$(PACKAGE)/bin/rankscope
	install -D -m 644 -t dist/$(PACKAGE)/share/doc/rankscope README.md CHANGELOG.md LICENSE-*
	cp -r docs samples dist/$(PACKAGE)/share/doc/rankscope/
	tar -C dist --owner=0 --group=0 -czf dist/$(PACKAGE).tar.gz $(PACKAGE)
