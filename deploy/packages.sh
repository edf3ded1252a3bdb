# shellcheck shell=bash
# Debian 12's packages for building kjudge, and a way to install the missing ones.

# shellcheck disable=SC2034  # Used by the scripts that source this.
build_packages=(
  g++ cmake ninja-build ccache pkg-config python3-dev
  libgrpc++-dev protobuf-compiler-grpc libprotobuf-dev protobuf-compiler libabsl-dev
  libspdlog-dev libsqlite3-dev libcli11-dev libxxhash-dev nlohmann-json3-dev
  libdnnl-dev ocl-icd-opencl-dev libblis-openmp-dev libxsmm-dev libhwy-dev libsleef-dev
  glslc libvulkan-dev libpq-dev libssl-dev prometheus-cpp-dev libcpp-httplib-dev
)
# shellcheck disable=SC2034
lint_packages=(clang-format-19 clang-tidy-19 libomp-19-dev shellcheck)
# shellcheck disable=SC2034
packaging_packages=(dpkg-dev file patchelf libblis4)

# missing_among PACKAGE... prints those that are not installed, which without dpkg is all.
missing_among() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      echo "$package"
  done
}

install_missing() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so these must be installed already: $*" >&2
    return
  fi
  local missing as_root=()
  mapfile -t missing < <(missing_among "$@")
  ((${#missing[@]} > 0)) || return 0
  if ((EUID == 0)); then
    echo "Installing: ${missing[*]}"
  else
    echo "Using sudo to install: ${missing[*]}"
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# configure DIRECTORY [OPTION...]. Every script goes through this, so that none changes the flags
# of another's build. Warnings are errors only on the system whose compiler we test with.
configure() {
  local strict=OFF
  [[ $(uname -m) == x86_64 ]] && grep -qs '^12\.' /etc/debian_version && strict=ON
  cmake -B "$1" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DKJUDGE_WERROR=$strict "${@:2}"
}

# use_nanobind_of PYTHON adds Python's native module to build/.
use_nanobind_of() {
  local folder
  folder=$("$1" -m nanobind --cmake_dir)
  cmake -B build --log-level=WARNING -Dnanobind_DIR="$folder" -DPython_EXECUTABLE="$(realpath "$1")"
}

# build DIRECTORY [TARGET...]. A compile can take a gigabyte, so memory limits the jobs too.
build() {
  local directory=$1 jobs gigabytes
  shift
  jobs=$(env -u OMP_NUM_THREADS nproc)
  gigabytes=$(awk '/^MemAvailable/ { print int($2 / 1048576) }' /proc/meminfo)
  ninja -C "$directory" -j "$((gigabytes < 1 ? 1 : gigabytes < jobs ? gigabytes : jobs))" "$@"
}
