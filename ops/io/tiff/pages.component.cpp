#include "ops/io/tiff/pages.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "ops/io/tiff/hyperstack.hpp"

namespace foveal::tiff {
namespace {

Page current_page(const File& file) {
  std::uint16_t count = 0;
  const std::uint64_t* children = nullptr;
  TIFFGetField(file.get(), TIFFTAG_SUBIFD, &count, &children);
  return {TIFFCurrentDirOffset(file.get()),
          file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH, 0),
          file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH, 0),
          file.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1),
          file.tag<std::uint32_t>(TIFFTAG_SUBFILETYPE, 0),
          TIFFIsTiled(file.get()) != 0,
          {children, children + count}};
}

bool is_mask(const Page& page) { return (page.kind & FILETYPE_MASK) != 0; }

// Writers round a level's size either way, and some up to whole tiles.
bool is_scaled_copy(const Page& page, const Page& of) {
  const auto height = static_cast<double>(page.height);
  const auto width = static_cast<double>(page.width);
  const double down = height / static_cast<double>(of.height);
  const double across = width / static_cast<double>(of.width);
  const double slack = 0.02 + 1 / height + 1 / width;
  return page.samples == of.samples && std::max(down, across) <= 1 && std::min(down, across) < 1 &&
         std::abs(down - across) <= slack * std::max(down, across);
}

// Among plain strips, a small picture of the same shape may be just that, so there the step must be a usual
// one.
bool is_next_level(const Page& page, const Page& last, const Page& first) {
  const auto is_smaller_by = [&](Index factor) {
    return std::abs(page.height * factor - last.height) < factor &&
           std::abs(page.width * factor - last.width) < factor;
  };
  return is_scaled_copy(page, first) &&
         (first.is_tiled || is_smaller_by(2) || is_smaller_by(3) || is_smaller_by(4));
}

// Slide scanners do not mark their levels. Makes one picture of all, if that is what they are.
void join_unmarked_levels(std::vector<Picture>& pictures) {
  Picture whole = pictures[0];
  for (std::size_t i = 1; i < pictures.size(); ++i) {
    if (!is_next_level(pictures[i].page, pictures[i - 1].page, whole.page)) return;
    whole.reductions.push_back(pictures[i].page);
    std::ranges::copy(pictures[i].reductions, std::back_inserter(whole.reductions));
  }
  pictures = {whole};
}

// The largest first. A slide's thumbnail, label and overview are none.
std::vector<Page> levels_of(File& file, const Picture& picture) {
  std::vector<Page> levels = picture.reductions;
  for (const std::uint64_t child : picture.page.children) {
    file.go_to(child);
    levels.push_back(current_page(file));
  }
  std::erase_if(levels,
                [&](const Page& page) { return is_mask(page) || !is_scaled_copy(page, picture.page); });
  if (std::ranges::any_of(levels, &Page::is_tiled))
    std::erase_if(levels, [](const Page& page) { return !page.is_tiled; });
  levels.insert(levels.begin(), picture.page);
  std::ranges::sort(levels, {},
                    [](const Page& page) { return std::tuple(-page.width, -page.height, page.offset); });
  return levels;
}

}  // namespace

std::vector<Picture> pictures_in(File& file, bool strict, FunctionRef<> visit) {
  std::vector<Picture> pictures{{current_page(file)}};
  visit();
  while (TIFFLastDirectory(file.get()) == 0) {
    file.messages().clear();
    if (TIFFReadDirectory(file.get()) == 0) {
      if (strict) file.fail();
      break;
    }
    Page page = current_page(file);
    if (is_mask(page)) continue;
    if ((page.kind & ~pictures.back().page.kind & FILETYPE_REDUCEDIMAGE) != 0) {
      pictures.back().reductions.push_back(std::move(page));
    } else {
      pictures.push_back({std::move(page)});
      visit();
    }
  }
  if (strict && file.ended_too_soon()) file.fail();
  return pictures;
}

std::string difference_in_size(std::span<const Picture> pictures) {
  const Page& first = pictures[0].page;
  for (std::size_t number = 1; number < pictures.size(); ++number) {
    const Page& page = pictures[number].page;
    if (page.height == first.height && page.width == first.width) continue;
    return fmt::format("pages 0 and {} differ in size, {}x{} and {}x{}", number, first.height, first.width,
                       page.height, page.width);
  }
  return {};
}

std::uint64_t choose_page(File& file, const TiffChoice& choice, bool strict) {
  const Index promised = hyperstack_of(file).pages_at_least;
  std::vector<Picture> pictures = pictures_in(file, strict);
  if (choice.page.value_or(0) == 0) join_unmarked_levels(pictures);
  const Index count = std::ssize(pictures);
  if (promised > count && choice.page.value_or(count) >= count) {
    throw InputError("is a stack of {} pages, of which it lists only {}; read it with read_volumes", promised,
                     count);
  }
  if (!choice.page && count > 1) {
    const std::string difference = difference_in_size(pictures);
    throw InputError("has {} pages{}; choose one with `page`{}", count,
                     difference.empty() ? "" : ", and " + difference,
                     difference.empty() ? ", or read them all with read_volumes" : "");
  }
  const Index page = choice.page.value_or(0);
  if (page >= count) throw InputError("has no page {}; its last is {}", page, count - 1);
  if (choice.level == 0) return pictures[page].page.offset;
  const std::vector<Page> levels = levels_of(file, pictures[page]);
  if (choice.level >= std::ssize(levels)) {
    throw InputError("has no level {}; its last is {}, of {}x{} pixels", choice.level, levels.size() - 1,
                     levels.back().height, levels.back().width);
  }
  return levels[choice.level].offset;
}

}  // namespace foveal::tiff
