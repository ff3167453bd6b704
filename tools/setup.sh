# Installing what ./dev needs. Each function says what it installs, and skips what is there.

DEFAULT_TORCH=2.14
FXIR_CACHE=${FXIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/fxir}
PYTHON=${PYTHON:-python3}

say() { echo "==> $*"; }
fail() { echo "error: $*" >&2; exit 1; }

# ---- System packages, by their Debian names.

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }
is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

apt_get() {
  local sudo=
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo; as root, run: apt-get $*"
    sudo=sudo
  fi
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@" >/dev/null
}

update_package_lists() {
  [[ -z ${lists_are_fresh-} ]] || return 0
  # One unreachable source fails the update, though the others may have all that is needed.
  apt_get update || say "Some package lists could not be updated"
  lists_are_fresh=1
}

need_packages() {
  if ! has_apt; then
    say "This system has no apt. It needs its own packages for: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "Installing with apt: ${missing[*]}"
  update_package_lists
  apt_get install -y --no-install-recommends "${missing[@]}"
}

need_build_tools() {
  need_packages g++ cmake ninja-build ccache libabsl-dev libprotobuf-dev protobuf-compiler \
    nlohmann-json3-dev libsimdjson-dev libminizip-dev zlib1g-dev libcli11-dev libgtest-dev \
    libgmock-dev
  command -v cmake >/dev/null && command -v ninja >/dev/null ||
    fail "install CMake and Ninja; docs/install.md names the rest for Homebrew and conda"
}

# need_llvm PACKAGE...: `@` stands for the release. Sets `llvm` to its programs' suffix: "-22".
#
# From release 22 on, clang-tidy skips system headers, which makes it several times quicker.
need_llvm() {
  local release=22
  if has_apt && ! is_installed "clang-$release"; then
    update_package_lists
    release=$(apt-cache search --names-only '^clang-tidy-(1[0-9]|2[0-2])$' |
      sed -E 's/^clang-tidy-([0-9]+).*/\1/' | sort -n | tail -n 1)
    [[ -n $release ]] || fail "apt offers no clang"
  fi
  need_packages "${@//@/$release}"
  llvm=-$release
  has_apt || llvm=
}

# ---- Python. torch takes gigabytes, so all checkouts share one environment for each release.

torch_requirements() {
  case $1 in
    2.14) echo "torch==2.14.1 torchvision==0.29.1" ;;
    2.10) echo "torch==2.10.0 torchvision==0.25.0" ;;
    *) fail "--torch takes 2.10 or 2.14, not '$1'" ;;
  esac
}

env_suffix() { [[ $1 == "$DEFAULT_TORCH" ]] || echo "-torch$1"; }
shared_env() { echo "$FXIR_CACHE/venv$(env_suffix "${1:-$DEFAULT_TORCH}")"; }
site_packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

need_python() {
  local probe='import ensurepip, sysconfig; open(sysconfig.get_path("include") + "/Python.h")'
  "$PYTHON" -c "$probe" 2>/dev/null || need_packages python3 python3-dev python3-venv
  "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    fail "fxir needs Python 3.10 or newer; name one in PYTHON"
}

# need_python_packages [TORCH]
need_python_packages() {
  local torch=${1:-$DEFAULT_TORCH} folder wanted
  folder=$(shared_env "$torch")
  wanted=$(torch_requirements "$torch" | tr ' ' '\n'; sed '/^#/d; /^$/d' requirements-dev.txt)
  if ! "$folder/bin/python" -c 'import pip' 2>/dev/null; then
    need_python
    "$PYTHON" -m venv --clear "$folder"
  fi
  [[ $wanted != "$(cat "$folder/installed.txt" 2>/dev/null)" ]] || return 0
  say "Installing with pip into $folder (about 6 GB):" $(sed 's/;.*//' <<<"$wanted")
  echo "$wanted" >"$folder/wanted.txt"
  "$folder/bin/python" -m pip install --quiet -r "$folder/wanted.txt"
  mv "$folder/wanted.txt" "$folder/installed.txt"
}

# make_env FOLDER [TORCH]: a new, small environment that sees a shared one, to hold one fxir.
make_env() {
  local shared
  shared=$(shared_env "${2-}")
  "$shared/bin/python" -m venv --clear --without-pip "$1"
  site_packages "$shared" >"$(site_packages "$1")/shared.pth"
}
