# shellcheck shell=bash
# Sets up the tools that tests and checks need, once, outside the build folder.

tools=${COLLWATCH_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/collwatch}
golangci_lint_version=v2.15.0
kubernetes_version=1.34.3

# The program that each Debian package is needed for, by the tests and by those of a release.
# shellcheck disable=SC2034 # use_system_packages takes them by name
declare -A test_packages=(
  [chromium]=chromium
  [cmake]=cmake
  [ip]=iproute2
  [mpiexec.hydra]=mpich
  [ompi_info]=openmpi-bin
  [pgrep]=procps
  [pkg-config]=pkg-config
  [redis-server]=redis-server
) release_packages=(
  [aarch64-linux-gnu-g++]=g++-aarch64-linux-gnu
  [munged]=munge
  [qemu-aarch64]=qemu-user
  [slurmctld]=slurmctld
  [slurmd]=slurmd
  [srun]=slurm-client
)

use_system_packages() {
  local -n system_packages=$1
  local program missing=()
  for program in "${!system_packages[@]}"; do
    command -v "$program" >/dev/null || missing+=("${system_packages[$program]}")
  done
  ((${#missing[@]})) || return 0
  if ((EUID == 0)) && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
  else
    echo "Some tests need these packages, which are missing: ${missing[*]}" >&2
  fi
}

# Takes "quick", "test", "old-torch" or "wheel".
use_python_tools() {
  local venv=$tools/$1-venv requirements=scripts/$1-requirements.txt
  if ! cmp --silent "$requirements" "$venv/requirements.txt"; then
    echo "Installing $requirements in $venv" >&2
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
    cp "$requirements" "$venv/requirements.txt"
  fi
  PATH=$venv/bin:$PATH
}

use_golangci_lint() {
  local folder=$tools/golangci-lint-$golangci_lint_version
  if [[ ! -x $folder/golangci-lint ]]; then
    echo "Installing golangci-lint in $folder" >&2
    GOBIN=$folder go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$golangci_lint_version"
  fi
  PATH=$folder:$PATH
}

# Debian's packages are only unpacked, since installing them would start their services.
use_kubernetes() {
  local folder=$tools/kubernetes-$kubernetes_version package
  if [[ ! -x $folder/bin/busybox ]]; then
    if ! command -v micromamba >/dev/null || ! command -v apt-get >/dev/null; then
      echo "The tests on Kubernetes need micromamba and apt-get, to fetch it" >&2
      return
    fi
    echo "Installing Kubernetes in $folder" >&2
    micromamba create --yes --quiet --prefix "$folder" --channel conda-forge kubernetes-{server,node,client}="$kubernetes_version" coredns runc
    for package in containerd containernetworking-plugins etcd-server busybox-static; do
      (cd "$folder" && apt-get download -qq "$package" && dpkg --extract "$package"_*.deb . && rm "$package"_*.deb)
    done
  fi
  PATH=$folder/bin:$folder/usr/bin:$PATH
}
