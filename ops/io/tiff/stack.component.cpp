// Reads all pages of a file as one volume.
#include "backends/strided_copy.hpp"
#include "core/error.hpp"
#include "ops/io/lone_file.hpp"
#include "ops/io/tiff/decoder.hpp"
#include "ops/io/tiff/hyperstack.hpp"
#include "ops/io/tiff/pages.hpp"
#include "ops/io/tiff/parts.hpp"

namespace foveal::tiff {
namespace {

using Axes = std::vector<Hyperstack::Axis>;

Index length_along(char letter, const Axes& axes) {
  Index length = 1;
  for (const Hyperstack::Axis& axis : axes) length *= axis.letter == letter ? axis.length : 1;
  return length;
}

void check_page_count(const Hyperstack& stack, Index pages) {
  double described = 1;
  for (const Hyperstack::Axis& axis : stack.axes) described *= static_cast<double>(axis.length);
  if (described == static_cast<double>(pages) || (described == 1 && !stack.is_exact)) return;
  throw InputError("has {} pages, but describes a stack of {}; it may hold several series, or part of one",
                   pages, described);
}

// Leaves Z, which becomes D, and C. Time stands in for depth where there is none, and else counts channels.
Axes settled_axes(Axes axes, Index pages) {
  std::erase_if(axes, [](const Hyperstack::Axis& axis) { return axis.length == 1; });
  if (axes.empty()) return {{'Z', pages}};
  const bool has_depth = length_along('Z', axes) > 1;
  for (Hyperstack::Axis& axis : axes) {
    if (axis.letter == 'T') axis.letter = has_depth ? 'C' : 'Z';
  }
  return axes;
}

Tensor allocate_voxels(Context& context, DType dtype, Index channels, Index depth, const Dims& area) {
  return channels == 1
             ? Tensor::allocate(context, Memory::host, dtype, {depth, area[0], area[1]}, Layout("DHW"))
             : Tensor::allocate(context, Memory::host, dtype, {channels, depth, area[0], area[1]},
                                Layout("CDHW"));
}

// `stored` is dense, and has as many values as the axes describe.
Tensor rearranged(const Tensor& stored, const Axes& axes, Context& context) {
  constexpr std::size_t most_axes = 5;
  if (axes.size() > most_axes)
    throw InputError("describes {} axes that do not end in YX, but at most {} can be reordered", axes.size(),
                     most_axes);
  const Tensor voxels =
      allocate_voxels(context, stored.dtype, length_along('C', axes), length_along('Z', axes),
                      {length_along('Y', axes), length_along('X', axes)});
  Dims shape;
  Dims strides;
  for (const char letter : {'C', 'Z', 'Y', 'X'}) {
    Index stride = stored.size();
    for (const Hyperstack::Axis& axis : axes) {
      stride /= axis.length;
      if (axis.letter != letter) continue;
      shape.push_back(axis.length);
      strides.push_back(stride);
    }
  }
  const StridedCopy copy{voxels.data, stored.data, shape, strides};
  copy_strided(Context::of(Backend::serial), "foveal::rearrange", size_of(stored.dtype), {&copy, 1});
  return voxels;
}

// A page's place along the axes that have this letter, taken as one.
Index place_along(char letter, const Axes& axes, Index page) {
  Index place = 0;
  Index stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); page /= axis->length, ++axis) {
    if (axis->letter != letter) continue;
    place += page % axis->length * stride;
    stride *= axis->length;
  }
  return place;
}

// Where the first of `pages` starts, in a file that lists no other and has them end to end.
Index start_of_unlisted(File& file, const Tensor& page, Index pages, Index listed) {
  const std::uint64_t start = TIFFGetStrileOffset(file.get(), 0);
  const auto size = static_cast<std::uint64_t>(file.bytes().size());
  const bool is_plain = file.tag<std::uint16_t>(TIFFTAG_COMPRESSION, 1) == COMPRESSION_NONE &&
                        TIFFIsTiled(file.get()) == 0 &&
                        TIFFScanlineSize(file.get()) * page.shape[0] == page.bytes();
  if (listed > 1 || !is_plain || start > size || static_cast<Index>(size - start) / page.bytes() < pages)
    throw InputError("the file is cut short: it describes {} pages, but lists {}", pages, listed);
  return static_cast<Index>(start);
}

// A page whose values can be read without going back to its tags, which takes longer than a small page does.
struct PlainPage {
  DType dtype;
  Dims shape;
  Index start;
};

std::optional<PlainPage> as_plain(File& file, const DecodeOptions& options) {
  try {
    const Decoder page(file, {}, options, Values::stored);
    const std::optional<Index> start = page.start_of_run(0, page.chunk_count());
    return start ? std::optional(PlainPage{page.image().dtype, page.image().shape, *start}) : std::nullopt;
  } catch (const InputError&) {
    return {};  // it is named when its turn comes
  }
}

}  // namespace

TiffStack read_stack(const Source& source, Index max_values, Context& context) {
  File file(source);
  const Hyperstack described = hyperstack_of(file);
  const bool is_planar = has_planes(file);
  const DecodeOptions options{.max_pixels = max_values};
  std::vector<std::optional<PlainPage>> plain_pages;
  const std::vector<Picture> pictures =
      pictures_in(file, true, [&] { plain_pages.push_back(as_plain(file, options)); });
  if (const std::string difference = difference_in_size(pictures); !difference.empty())
    throw InputError("is no volume: its {}", difference);

  const Index listed = std::ssize(pictures);
  const Index pages = std::max(listed, described.pages_at_least);
  const Page& first = pictures[0].page;
  if (first.height * first.samples > max_values / pages / std::max<Index>(first.width, 1)) {
    throw InputError("has {} pages of {}x{}x{} values, above the limit of {}; raise max_voxels to read it",
                     pages, first.height, first.width, first.samples, max_values);
  }
  const auto open_page = [&](File& own, Index number) {
    return Decoder(own, pictures[number].page.offset, options, Values::stored);
  };
  const Tensor page = open_page(file, 0).image();
  const Index start = pages > listed ? start_of_unlisted(file, page, pages, listed) : 0;
  check_page_count(described, pages);
  // An array with other axes than a page's is first read in the file's own order.
  const bool as_stored = !described.array.empty();
  if (as_stored && page.size() != first.height * first.width * first.samples)
    throw InputError("describes axes that do not end in YX, in pages whose colours have to be converted");
  const Axes axes = as_stored ? Axes{{'C', pages}} : settled_axes(described.axes, pages);
  const Index depth = length_along('Z', axes);
  const Index samples = as_stored && !is_planar ? 1 : page.shape[2];  // that are taken apart
  const Dims area{page.shape[0], page.shape[1] * page.shape[2] / samples};
  Context& serial = Context::of(Backend::serial);
  const Tensor voxels =
      allocate_voxels(as_stored ? serial : context, page.dtype, pages / depth * samples, depth, area);

  // `pixels` is room for a page, or only describes one if that needs no taking apart.
  const auto read_page = [&](File& own, Index number, Tensor pixels) {
    const auto plane = [&](Index sample) {
      const Index channel = place_along('C', axes, number) * samples + sample;
      return voxels.as<std::byte>() +
             (channel * depth + place_along('Z', axes, number)) * (page.bytes() / samples);
    };
    if (samples == 1) pixels.data = plane(0);
    if (pages > listed) {
      own.read_values(start + number * page.bytes(), pixels);
    } else if (const auto& plain = plain_pages[number];
               plain && plain->dtype == page.dtype && plain->shape == page.shape) {
      own.read_values(plain->start, pixels);
    } else {
      Decoder decoder = open_page(own, number);
      if (decoder.image().dtype != page.dtype || decoder.image().shape != page.shape) {
        throw InputError("is no volume: its pages 0 and {} differ in dtype or channels, {} and {}", number,
                         to_string(page), to_string(decoder.image()));
      }
      decoder.check_complete();
      decoder.decode_range(0, decoder.chunk_count(), pixels);
    }
    for (Index sample = 0; samples > 1 && sample < samples; ++sample) {
      const StridedCopy copy{plane(sample), pixels.as<std::byte>() + sample * size_of(page.dtype), area,
                             Dims{area[1] * samples, samples}};
      copy_strided(serial, "foveal::rearrange", size_of(page.dtype), {&copy, 1});
    }
  };
  for_each_part(context, pages, voxels.bytes(), [&](Index begin, Index end) {
    std::optional<File> further;  // libtiff serves one thread a handle
    File& own = begin == 0 ? file : further.emplace(source);
    const Tensor pixels =
        samples == 1 ? page : Tensor::allocate(serial, Memory::host, page.dtype, page.shape, page.layout);
    for (Index number = begin; number < end; ++number) read_page(own, number, pixels);
  });
  if (as_stored) return {rearranged(voxels, settled_axes(described.array, 1), context)};
  TiffStack stack{voxels, described.spacing, described.unit};
  // Where D is time, a spacing along Z is not its own.
  if (stack.spacing && length_along('Z', described.axes) == 1 && length_along('T', described.axes) > 1)
    (*stack.spacing)[0] = 0;
  return stack;
}

}  // namespace foveal::tiff
