// Writes images and stacks, uncompressed and in strips. All tags come first, and then the pages' pixels end
// to end, which readers of ImageJ's stacks rely on. libtiff could do that only by reading every page back
// twice.
#include <cmath>

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "ops/io/tiff/hyperstack.hpp"
#include "ops/io/tiff/parts.hpp"

namespace foveal::tiff {
namespace {

namespace fs = std::filesystem;

constexpr Index strip_bytes = Index{256} << 10;

void put(std::string& bytes, Index number, Index width) {
  bytes.append(reinterpret_cast<const char*>(&number), width);
}

struct Tag {
  int number;
  TIFFDataType type;
  std::string values;
};

Tag tag(int number, TIFFDataType type, Index value, Index count = 1) {
  Tag made{number, type, {}};
  for (Index i = 0; i < count; ++i) put(made.values, value, TIFFDataWidth(type));
  return made;
}

// The smaller part of the fraction is a power of ten, so that a decimal spacing is exact.
Tag resolution(int number, double spacing) {
  constexpr double most = std::numeric_limits<std::uint32_t>::max();
  const double ratio = std::min(std::max(spacing, 1 / spacing), most);
  const double small = std::pow(10, std::floor(std::log10(most / ratio)));
  const double large = std::min(small * ratio, most);
  Tag made{number, TIFF_RATIONAL, {}};
  put(made.values, std::llround(spacing < 1 ? large : small), 4);
  put(made.values, std::llround(spacing < 1 ? small : large), 4);
  return made;
}

struct Pages {
  Tensor page;  // HWC
  Index count = 1;
  std::string description{};
  std::optional<std::array<double, 3>> spacing{};
};

// For a page whose pixels begin at `start`.
std::vector<Tag> tags_of(const Pages& pages, Index start, bool is_first, TIFFDataType offset_type) {
  const Tensor& page = pages.page;
  const Index channels = page.shape[2];
  const Index colors = channels == 3 || channels == 4 ? 3 : 1;
  const Index row_bytes = page.bytes() / page.shape[0];
  const Index rows = std::clamp<Index>(strip_bytes / row_bytes, 1, page.shape[0]);
  Tag offsets{TIFFTAG_STRIPOFFSETS, offset_type, {}};
  Tag lengths{TIFFTAG_STRIPBYTECOUNTS, offset_type, {}};
  for (Index done = 0; done < page.bytes(); done += rows * row_bytes) {
    put(offsets.values, start + done, TIFFDataWidth(offset_type));
    put(lengths.values, std::min(rows * row_bytes, page.bytes() - done), TIFFDataWidth(offset_type));
  }
  const bool is_unsigned = page.dtype == DType::u8 || page.dtype == DType::u16;
  const int format = is_float(page.dtype) ? SAMPLEFORMAT_IEEEFP
                     : is_unsigned        ? SAMPLEFORMAT_UINT
                                          : SAMPLEFORMAT_INT;
  std::vector<Tag> tags{
      tag(TIFFTAG_IMAGEWIDTH, TIFF_LONG, page.shape[1]),
      tag(TIFFTAG_IMAGELENGTH, TIFF_LONG, page.shape[0]),
      tag(TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, Index{8} * size_of(page.dtype), channels),
      tag(TIFFTAG_COMPRESSION, TIFF_SHORT, COMPRESSION_NONE),
      tag(TIFFTAG_PHOTOMETRIC, TIFF_SHORT, colors == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK),
      offsets,
      tag(TIFFTAG_SAMPLESPERPIXEL, TIFF_SHORT, channels),
      tag(TIFFTAG_ROWSPERSTRIP, TIFF_LONG, rows),
      lengths,
      tag(TIFFTAG_PLANARCONFIG, TIFF_SHORT, PLANARCONFIG_CONTIG),
      tag(TIFFTAG_SAMPLEFORMAT, TIFF_SHORT, format, channels)};
  if (is_first && !pages.description.empty())
    tags.push_back({TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, pages.description + '\0'});
  if (pages.spacing) {
    tags.push_back(resolution(TIFFTAG_XRESOLUTION, (*pages.spacing)[2]));
    tags.push_back(resolution(TIFFTAG_YRESOLUTION, (*pages.spacing)[1]));
    tags.push_back(tag(TIFFTAG_RESOLUTIONUNIT, TIFF_SHORT, RESUNIT_NONE));
  }
  if (channels > colors)
    tags.push_back(tag(TIFFTAG_EXTRASAMPLES, TIFF_SHORT,
                       channels <= 4 ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED, channels - colors));
  std::ranges::sort(tags, {}, &Tag::number);
  return tags;
}

// Values that are longer than an offset, which has `width` bytes, follow the entries.
void add_directory(std::string& file, const std::vector<Tag>& tags, Index width, bool is_last) {
  put(file, std::ssize(tags), width == 8 ? 8 : 2);
  const Index end = std::ssize(file) + std::ssize(tags) * (4 + 2 * width) + width;
  std::string long_values;
  for (const Tag& entry : tags) {
    const Index bytes = std::ssize(entry.values);
    put(file, entry.number, 2);
    put(file, entry.type, 2);
    put(file, bytes / TIFFDataWidth(entry.type), width);
    if (bytes <= width) {
      file.append(entry.values).append(width - bytes, '\0');
    } else {
      put(file, end + std::ssize(long_values), width);
      long_values.append(entry.values).append(bytes % 2, '\0');
    }
  }
  put(file, is_last ? 0 : end + std::ssize(long_values), width);
  file += long_values;
}

// All that comes before the pixels, which begin at `start`. Its length does not depend on that.
std::string head_of(const Pages& pages, Index start, bool is_big) {
  using namespace std::string_literals;
  std::string head = is_big ? "II+\0\x08\0\0\0\x10\0\0\0\0\0\0\0"s : "II*\0\x08\0\0\0"s;
  for (Index number = 0; number < pages.count; ++number) {
    add_directory(
        head,
        tags_of(pages, start + number * pages.page.bytes(), number == 0, is_big ? TIFF_LONG8 : TIFF_LONG),
        is_big ? 8 : 4, number + 1 == pages.count);
  }
  head.resize(round_up<std::size_t>(head.size(), 16));
  return head;
}

std::string head_of(const Pages& pages) {
  const Index start = std::ssize(head_of(pages, 0, false));
  if (start + pages.count * pages.page.bytes() < Index{1} << 32) return head_of(pages, start, false);
  return head_of(pages, std::ssize(head_of(pages, 0, true)), true);
}

std::string_view bytes_of(const Tensor& dense) {
  return {dense.as<char>(), static_cast<std::size_t>(dense.bytes())};
}

}  // namespace

void check_fits(const Tensor& tensor) {
  if (tensor.dtype == DType::bf16) throw UsageError("TIFF cannot hold bf16; `cast` it to f32 first");
  if (tensor.size() == 0) throw UsageError("{} has no pixels to write", to_string(tensor));
  if (tensor.extent('C') > 65535 ||
      std::max(tensor.extent('H'), tensor.extent('W')) > std::numeric_limits<std::int32_t>::max()) {
    throw UsageError("TIFF holds up to 65535 channels and sides below 2^31, not {}", to_string(tensor));
  }
}

void write_image(const fs::path& file, const Tensor& image) {
  write_file_atomically(file, {head_of({image}), bytes_of(image)});
}

void write_stack(const fs::path& file, const TiffStack& stack) {
  const Tensor& voxels = stack.voxels;
  const Index channels = voxels.extent('C');
  const Index depth = voxels.extent('D');
  const Tensor page = Tensor::describe(voxels.dtype, {voxels.extent('H'), voxels.extent('W'), 1});
  AtomicFile output(file);
  output.append(head_of({page, channels * depth, describe_hyperstack(stack), stack.spacing}));
  if (channels == 1) output.append(bytes_of(voxels));
  for (Index number = 0; channels > 1 && number < channels * depth; ++number)
    output.append(bytes_of(voxels).substr((number % channels * depth + number / channels) * page.bytes(),
                                          page.bytes()));
  output.commit();
}

}  // namespace foveal::tiff
