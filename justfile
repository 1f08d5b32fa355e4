# Tools that `.ci/install` fetched come first.
export PATH := justfile_directory() / "target/tools/bin:" + env("PATH")

import 'envoy/ship.just'

# List the recipes
default:
    @just --list

# Start the service, two units and Envoy, and take the tour
demo *args:
    cargo run --example demo -- {{ args }}

# Run the tests, through the Envoy in $ENVOY or the pinned one
test *args:
    cargo test {{ args }}

# Benchmark beside ext_authz and Lua (needs valgrind); `just bench help` lists the sections
bench *args:
    cargo bench --profile load --bench bench -- {{ args }}

# Soak a real Envoy for some minutes; name `flood`, `sockets` or `chaos` to run only those
soak *parts:
    cargo test --profile load --test soak -- --test-threads 1 --nocapture {{ parts }}

# Check the alert rules (needs promtool)
check-alerts:
    promtool check rules envoy/alerts.yaml
