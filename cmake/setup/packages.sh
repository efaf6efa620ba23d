#!/usr/bin/env bash
# Installs those that are missing of the packages that Foveal builds with, and of any named as arguments.
# shellcheck source=cmake/setup/common.sh
source "$(dirname "$0")/common.sh"

packages=(
  make ninja-build pkg-config ccache
  libfmt-dev libyaml-cpp-dev libhwy-dev libcli11-dev nlohmann-json3-dev
  libjpeg-dev libpng-dev zlib1g-dev libisal-dev libexif-dev libtiff-dev libarchive-dev
  libnifti2-dev libznz-dev libhdf5-dev
  libdlpack-dev libgtest-dev libgmock-dev libbenchmark-dev
  "$@"
)

if ! command -v apt-get >/dev/null; then
  echo "set-up: this system has no apt, so nothing is installed; docs/building.md lists what Foveal needs"
  exit 0
fi

# A package counts as present also where an installed one provides it.
present=$(dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Provides}\n' |
  sed -n 's/^installed //p' | tr ', ' '\n')
missing=()
for package in "${packages[@]}"; do
  grep -qxF "$package" <<<"$present" || missing+=("$package")
done
if ((${#missing[@]} == 0)); then exit 0; fi

as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID != 0)); then
  command -v sudo >/dev/null || fail "ask an administrator to run: apt-get install ${missing[*]}"
  as_root=(sudo "${as_root[@]}")
fi
echo "set-up: installing ${missing[*]}"
"${as_root[@]}" apt-get -qq update || true  # a third party's broken repository need not stop the install
"${as_root[@]}" apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends --no-remove "${missing[@]}"
