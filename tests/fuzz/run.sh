#!/usr/bin/env bash
# run.sh BUILD [SECONDS] [NAME...]: runs each fuzzer, or those named, for SECONDS (600).
#
# Corpora grow from run to run in BUILD/corpus/NAME. An input that fails is kept in BUILD/findings;
# give it to the fuzzer as its only argument to see the failure again.
# Leaks are looked for once, at the end, rather than after most inputs.
set -euo pipefail

here=$(dirname "$0")
build=$1
shift
seconds=600
if [[ ${1-} =~ ^[0-9]+$ ]]; then
  seconds=$1
  shift
fi
names=("$@")
if ((${#names[@]} == 0)); then
  for source in "$here"/*_fuzzer.cc; do names+=("$(basename "$source" _fuzzer.cc)"); done
fi

mkdir -p "$build/findings"
"$build/tests/fuzz/make_seeds" "$build/corpus" "$here/.."
for name in "${names[@]}"; do
  echo "Fuzzing $name for $seconds seconds"
  mkdir -p "$build/corpus/$name"
  longest=8192
  [[ $name != archive ]] || longest=65536  # A program's JSON is wordy.
  "$build/tests/fuzz/${name}_fuzzer" "$build/corpus/$name" -max_total_time="$seconds" \
    -max_len=$longest -timeout=60 -rss_limit_mb=2048 -detect_leaks=0 -print_final_stats=1 \
    -verbosity=0 -print_funcs=0 -artifact_prefix="$build/findings/$name-"
done
