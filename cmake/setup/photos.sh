#!/usr/bin/env bash
# Unpacks the demo's photos into .deps/photos from scikit-image's package, without installing it.
# shellcheck source=cmake/setup/common.sh
source "$(dirname "$0")/common.sh"

# The licences are those that skimage.data documents.
photos=(
  astronaut.png          # NASA, public domain
  chelsea.png            # Stefan van der Walt, CC0
  coffee.png             # Rachel Michetti, CC0
  hubble_deep_field.jpg  # NASA, public domain
  rocket.jpg             # SpaceX, public domain
)

begin photos
echo "set-up: downloading python3-skimage for its photos"
download_package deb python3-skimage
dpkg-deb --extract "$work"/python3-skimage_*.deb "$work/package"
mkdir "$work/photos"
for photo in "${photos[@]}"; do
  cp "$work"/package/usr/lib/python3/dist-packages/skimage/data/"$photo" "$work/photos"
done
finish "$work/photos"
