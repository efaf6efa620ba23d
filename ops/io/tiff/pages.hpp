// Sorts a file's pages into images, and the smaller copies of each.
#pragma once

#include <vector>

#include "ops/io/tiff.hpp"
#include "ops/io/tiff/file.hpp"

namespace foveal::tiff {

struct Page {
  std::uint64_t offset;  // of its tags, for File::go_to
  Index height;
  Index width;
  int samples;
  std::uint32_t kind;  // FILETYPE_ bits
  bool is_tiled;
  std::vector<std::uint64_t> children;  // the offsets of its SubIFDs
};

struct Picture {
  Page page;
  std::vector<Page> reductions{};  // the pages after it that are levels or previews
};

/// At least one. Only pages that are marked so count as reductions. `file` must be on its first page. Unless
/// `strict`, a damaged page ends the list.
/// `visit` is called for each, while its page is the current one.
std::vector<Picture> pictures_in(File& file, bool strict, FunctionRef<> visit = [] {});

/// As "pages 0 and 2 differ in size, 10x10 and 20x20"; empty if none do.
std::string difference_in_size(std::span<const Picture> pictures);

/// The offset of the chosen page. `file` must be on its first page.
std::uint64_t choose_page(File& file, const TiffChoice& choice, bool strict);

}  // namespace foveal::tiff
