# shellcheck shell=bash
# Sourced by the set-up scripts. All that they download or build lies in .deps/.
set -euo pipefail

deps=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/.deps

fail() {
  echo "set-up: $*" >&2
  exit 1
}

# Begins work on .deps/$1 in an empty folder, $work, or ends the script if that work is done. The folder
# gets its final name only when it is whole, so an interrupted run leaves nothing that the next would trust.
begin() {
  result=$deps/$1
  work=$deps/$1.work
  mkdir -p "$deps"
  exec 9>"$deps/$1.lock"
  flock 9
  if [[ -d $result ]]; then exit 0; fi
  rm -rf "$work"
  mkdir "$work"
}

# Keeps the folder $1 as the result.
finish() {
  mv "$1" "$result"
  rm -rf "$work"
}

# Runs a command, and shows its output only if it fails.
quietly() {
  "$@" >"$work/log" 2>&1 && return
  tail -n 50 "$work/log" >&2
  fail "'$*' failed; its whole output is in $work/log"
}

# Unpacks these conda-forge packages, without those that they depend on, into $work/environment.
conda_packages() {
  local client
  client=$(type -P micromamba mamba conda | head -n 1) || true
  [[ -n $client ]] || fail "$1 needs micromamba, mamba or conda; see docs/building.md"
  echo "set-up: installing $* with $client"
  quietly "$client" create --yes --prefix "$work/environment" --override-channels --channel conda-forge --no-deps "$@"
}

# Downloads the binary (deb) or source (deb-src) package $2 into $work. apt works on a private copy of the
# machine's sources, turned to that type, so this needs no root and the system's apt state stays as it is.
download_package() {
  local type=$1 package=$2 apt=$work/apt list parts file
  command -v apt-get >/dev/null || fail "$package comes through apt, which this system lacks; see docs/building.md"
  mkdir -p "$apt/sources" "$apt/lists/partial" "$apt/cache/archives/partial"
  eval "$(apt-config shell list Dir::Etc::SourceList/f parts Dir::Etc::SourceParts/d)"
  for file in "$list" "$parts"*.list "$parts"*.sources; do
    [[ -r $file ]] || continue
    sed -E "/^\s*deb-src\s/d; s/^\s*deb\s/$type /; s/^Types:.*/Types: $type/I" "$file" >"$apt/sources/${file##*/}"
  done
  cat >"$apt/config" <<EOF
Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "$apt/sources";
Dir::State::Lists "$apt/lists";
Dir::Cache "$apt/cache";
Acquire::Languages "none";
Acquire::Retries "3";
#clear APT::Update;
EOF
  local fetch=(download)
  if [[ $type == deb-src ]]; then fetch=(source --download-only); fi
  # A third party's broken repository fails the update, yet the distribution's lists arrive.
  apt-get -c "$apt/config" -qq update >"$apt/log" 2>&1 || cat "$apt/log" >&2
  (cd "$work" && quietly apt-get -c "$apt/config" "${fetch[@]}" "$package")
}
