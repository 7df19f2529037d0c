#!/usr/bin/env bash
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: ./build.sh [COMMAND] [ARGUMENTS]

  (none)     build the libraries, the command and the Python package
  all        also build the simulator, scenarios, examples and benchmarks
  demo       show a capture lost, a capture kept and a hang caught
  quick      run the main tests in a few minutes; needs no GPU and no PyTorch
  test       set up the tools, then run the checks and tests; needs no GPU
  release-test
             also run every variant, the other ways to install, aarch64, Slurm and Kubernetes
  lint       run only the static checks
  gpu-test   run the tests on this machine's GPU; ARGUMENTS go to pytest
  bench      run the benchmarks; ARGUMENTS go to tests/bench/run.py
  wheel      build a manylinux wheel in dist/; ARGUMENTS: [x86_64|aarch64] [FOLDER]

COLLWATCH_BUILD_DIR  where to build (default: build)
COLLWATCH_TOOLS_DIR  where tools are kept (default: ~/.cache/collwatch)
TEXT
}

root=$(dirname "$(realpath "$0")")
COLLWATCH_BUILD_DIR=$(realpath -m "${COLLWATCH_BUILD_DIR:-$root/build}")
export COLLWATCH_BUILD_DIR
# NVML's binding also wraps the functions that NVIDIA has deprecated.
export CGO_CFLAGS="${CGO_CFLAGS:--O2 -g} -Wno-deprecated-declarations"
cd "$root"
# shellcheck source=scripts/tools.sh
source scripts/tools.sh

build() {
  cmake -S . -B "$COLLWATCH_BUILD_DIR" --log-level=WARNING "$@" &&
    cmake --build "$COLLWATCH_BUILD_DIR" --parallel "$(nproc)" --target "${target:-all}"
}

build_all() {
  build -DCOLLWATCH_BUILD_TESTS=ON
}

# Shows one dot for each second, and the output only of a build that fails.
build_demo() {
  local log=$COLLWATCH_BUILD_DIR/demo.log
  mkdir -p "$COLLWATCH_BUILD_DIR"
  printf 'Building the demo, which takes a minute or two the first time ' >&2
  while sleep 1 && kill -0 $$ 2>/dev/null; do printf . >&2; done &
  local dots=$! status=0
  target=demo build_all >"$log" 2>&1 || status=$?
  kill "$dots"
  echo >&2
  ((status == 0)) || tail -n 40 "$log" >&2
  return "$status"
}

# GPU machines often have no Go. There, a build that was copied over is used in place of the given step.
unless_copied() {
  if ! command -v go >/dev/null && [[ -x $COLLWATCH_BUILD_DIR/bin/collwatch ]]; then
    echo "Go is not installed: using $COLLWATCH_BUILD_DIR as it is." >&2
  else
    "$@"
  fi
}

lint() {
  golangci-lint run ./...
  ruff check .
  ruff format --check .
  mypy
  shellcheck --external-sources build.sh .ci/run scripts/*.sh examples/*.sh
}

# Go tests that sweep generated jobs. They are deterministic, and several times slower under the race detector.
sweeps='Generated|Schedule|Renumbering|TakingAway'

go_tests() {
  go test -race -parallel 6 -skip "$sweeps" ./...
  go test -run "$sweeps" ./...
}

# Runs the stages side by side. Scenarios mostly wait, and have deadlines, so the others give way to them.
check_and_test() {
  local log=$COLLWATCH_BUILD_DIR/checks.log status=0
  use_system_packages test_packages
  use_python_tools test & # the download of PyTorch leaves the cores free
  use_golangci_lint
  build_all
  wait $!
  use_python_tools test
  (
    renice --priority 19 --pid $BASHPID >/dev/null
    lint
    go_tests
    pytest tests/install "$@"
  ) >"$log" 2>&1 &
  pytest -n 6 --ignore=tests/install "$@" || status=$?
  wait $! || status=$?
  cat "$log"
  return "$status"
}

command=${1:-product}
shift || true
case $command in
  product) build -DCOLLWATCH_BUILD_TESTS=OFF ;;
  all) build_all ;;
  demo)
    unless_copied build_demo
    examples/demo.sh "$COLLWATCH_BUILD_DIR"
    ;;
  quick)
    use_python_tools quick
    build_all
    go test -short -parallel 8 -skip "$sweeps|Browser" ./...
    pytest -n 8 --quick tests/{sim,scenarios,cli,python}
    ;;
  test) check_and_test ;;
  release-test)
    use_system_packages release_packages
    use_kubernetes
    check_and_test --release
    for torch in test old-torch; do
      (use_python_tools $torch && TEST_SERVER=tcpstore go test ./internal/job/store ./internal/job/cluster -skip "$sweeps")
    done
    ;;
  lint)
    use_python_tools test
    use_golangci_lint
    lint
    ;;
  gpu-test)
    unless_copied build_all
    python3 -c 'import pytest, torch, xdist' 2>/dev/null || use_python_tools test
    python3 -m pytest --gpu -n 4 "$@"
    ;;
  bench)
    unless_copied build_all
    python3 tests/bench/run.py "$@"
    ;;
  wheel)
    use_python_tools wheel
    scripts/wheel.sh "${1:-$(uname -m)}" "${2:-dist}"
    ;;
  -h | --help | help) usage ;;
  *)
    echo "build.sh: unknown command '$command'" >&2
    usage >&2
    exit 2
    ;;
esac
