#!/usr/bin/env bash
# Installs fxir in each way that the manual offers, outside the checkout, and runs the demo on the
# result. `./dev check-install [ROUTE...]` calls this with the wheel built. The git route installs
# what is committed; the others, what is in the work tree.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tools/setup.sh

ROUTES=(wheel auditwheel sdist git cmake pkgconfig subdirectory headers)
root=$PWD
python=$root/build/env/bin/python  # For the routes that install no Python package.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Runs a command, and shows its output only if it fails.
quietly() {
  "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log"; fail "failed: $*"; }
}

# run_demo PYTHON PROJECT CMAKE_ARGS...: builds a user's project, and runs the demo with it.
run_demo() {
  cp -R "$root/tests/install/$2" project
  cp "$root/examples/edit_resnet.cc" "$root/examples/demo.py" project
  quietly cmake -S project -B project/build -G Ninja "${@:3}"
  quietly cmake --build project/build
  quietly "$1" project/demo.py project/build/edit_resnet
}

# check_package PIP_ARGS...: Python, the command and the C++ library all come from what pip installs.
check_package() {
  make_env env
  quietly env/bin/python -m pip install "$@"
  quietly env/bin/fxir --version
  run_demo env/bin/python find_package -Dfxir_DIR="$(env/bin/python -m fxir --cmake-dir)"
}

# The prefix is moved once it is filled, so that no absolute path can go unnoticed.
install_prefix() {
  quietly cmake --install "$root/build/release" --prefix staging
  mv staging prefix
}

route_wheel() { check_package "$root"/build/dist/*.whl; }

route_auditwheel() {
  PATH=$(shared_env)/bin:$PATH quietly auditwheel repair --wheel-dir . "$root"/build/dist/*.whl
  check_package ./*manylinux*.whl
  local site libraries
  site=$(site_packages env)
  libraries=$(ldd "$site"/fxir/{_native*.so,bin/fxir,lib/libfxir.so*} | grep -E 'absl|protobuf|simdjson|minizip')
  ! grep -vF "$site/" <<<"$libraries" || fail "the repaired wheel uses the system's libraries"
}

route_sdist() {
  quietly "$python" -m build --sdist --no-isolation --outdir . "$root"
  check_package ./fxir-*.tar.gz
}

route_git() { check_package "git+file://$root"; }

route_cmake() {
  install_prefix
  quietly prefix/bin/fxir --version
  run_demo "$python" find_package -DCMAKE_PREFIX_PATH="$PWD/prefix"
}

route_pkgconfig() {
  install_prefix
  local -x PKG_CONFIG_PATH
  PKG_CONFIG_PATH=$(dirname "$(find "$PWD/prefix" -name fxir.pc)")
  quietly "$CXX" -std=c++20 "$root/examples/edit_resnet.cc" -o edit_resnet \
    $(pkg-config --cflags --libs fxir) "-Wl,-rpath,$(pkg-config --variable=libdir fxir)"
  quietly "$python" "$root/examples/demo.py" ./edit_resnet
}

route_subdirectory() { run_demo "$python" add_subdirectory -DFXIR_SOURCE="$root"; }

# Each installed header compiles alone and without a warning, and includes no dependency of ours.
route_headers() {
  install_prefix
  ! grep -rE '#include .(absl|google|nlohmann|CLI|minizip|simdjson|zlib)[/.]' prefix/include || fail "a dependency shows"
  local compiler folder flags=(-std=c++20 -fsyntax-only -Wall -Wextra -Wpedantic -Werror)
  while read -r folder; do flags+=(-isystem "$folder"); done < <("$python" -c '
import nanobind, pybind11, sysconfig
print(nanobind.include_dir(), pybind11.get_include(), sysconfig.get_path("include"), sep="\n")')
  (cd prefix/include && find fxir -name '*.h') | while read -r header; do
    echo "#include <$header>" >"${header//\//_}.cc"
  done
  for compiler in g++ "$CLANG"; do
    printf '%s\n' ./*.cc |
      xargs -n 1 -P "$CMAKE_BUILD_PARALLEL_LEVEL" "$compiler" "${flags[@]}" -Iprefix/include
  done
}

(($#)) || set -- "${ROUTES[@]}"
for route in "$@"; do
  [[ " ${ROUTES[*]} " == *" $route "* ]] || fail "'$route' is none of: ${ROUTES[*]}"
  say "Checking $route"
  mkdir "$scratch/$route"
  cd "$scratch/$route"
  "route_$route"
done
echo "install: $# passed, 0 failed"
