// read_images: JPEG, PNG and TIFF files as upright HWC images.
#include <algorithm>

#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/io/codecs.hpp"
#include "ops/io/exif.hpp"
#include "ops/io/host_copy.hpp"
#include "ops/io/input_file.hpp"
#include "ops/io/jpeg_reader.hpp"
#include "ops/io/list_sources.hpp"
#include "ops/io/tiff.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {
      .name = "read_images",
      .summary = "Reads JPEG, PNG and TIFF files.",
      .details =
          "A folder is searched for `.jpg`, `.jpeg`, `.jpe`, `.jfif`, `.png`, `.tif` and `.tiff` files; a "
          "file's content decides how it is decoded. 16-bit PNG gives u16, TIFF its own dtype, and all else "
          "u8. "
          "Palettes and CMYK become RGB, and depths below 8 bits are scaled to 0..255. Gamma and colour "
          "profiles are not applied.\n\n"
          "`rgb` and `bgr` give 3 channels, and `gray` gives 1, the BT.601 luma; all three drop alpha "
          "without "
          "blending. `unchanged` gives grey, grey and alpha, RGB or RGBA, as each file has it, with a PNG's "
          "transparent colour as alpha, or all channels of a TIFF.\n\n"
          "A file that is cut short or damaged is an unreadable input. With `strict: false`, the "
          "damaged parts of a JPEG or TIFF are filled in, and a PNG's chunk checksums are ignored.",
      .outputs = {{"images", "HWC"}, {"sizes", "i32 [2]: the height and width of each image as given"}},
      .parameters = JpegReader::with_parameters(
          {input_path_parameter(),
           {.name = "color",
            .kind = Kind::word,
            .help = "the channels to give",
            .fallback = "rgb",
            .words = {"rgb", "bgr", "gray", "unchanged"}},
           {.name = "dtype",
            .kind = Kind::word,
            .help = "u8 scales files of 9 to 16 bits to 8, and refuses those of any other dtype",
            .fallback = "unchanged",
            .words = {"unchanged", "u8"}},
           {.name = "exif",
            .kind = Kind::boolean,
            .help = "turn each image upright, as its EXIF orientation says",
            .fallback = true},
           {.name = "strict",
            .kind = Kind::boolean,
            .help = "refuse a damaged file even if part of it can be decoded",
            .fallback = true},
           {.name = "max_pixels",
            .kind = Kind::integer,
            .help = "an image with more pixels is refused before it is decoded",
            .fallback = DecodeOptions().max_pixels,
            .least = 1,
            .most = 1e12},
           {.name = "page",
            .kind = Kind::integer,
            .help = "of a TIFF, from 0; without it, a file with several is unreadable",
            .least = 0},
           {.name = "level",
            .kind = Kind::integer,
            .help = "of a TIFF's pyramid; 0 is the largest",
            .fallback = 0,
            .least = 0}})};
}

// `image` is dense.
Tensor in_8_bits(const Tensor& image, Context& context) {
  if (image.dtype != DType::u16) {
    throw UsageError("it holds {}, whose range is not known; leave `dtype` out, and `cast` it with a `scale`",
                     name_of(image.dtype));
  }
  const Tensor result = Tensor::allocate(context, Memory::host, DType::u8, image.shape, image.layout);
  std::ranges::transform(std::span(image.as<std::uint16_t>(), image.size()), result.as<std::uint8_t>(),
                         [](unsigned value) { return static_cast<std::uint8_t>((value + 128) / 257); });
  return result;
}

class ReadImages : public Reader, public JobReader {
 public:
  explicit ReadImages(const Parameters& parameters)
      : path_(parameters.text("path")),
        options_{.color = parameters.choice<ReadColor>("color"),
                 .exif = parameters.boolean("exif"),
                 .strict = parameters.boolean("strict"),
                 .max_pixels = parameters.integer("max_pixels"),
                 .fills_16_bits = parameters.text("dtype") == "u8"},
        gives_u8_(parameters.text("dtype") == "u8"),
        choice_{.level = parameters.integer("level")},
        jpeg_(parameters, options_) {
    if (parameters.has("page")) choice_.page = parameters.integer("page");
  }

  Sources list() const override { return list_sources(path_, image_extensions); }

  std::vector<Sample> read(const Source& source, Context& context) const override {
    Reading plain;
    return read_for_job(source, context, plain);
  }

  std::vector<Sample> read_for_job(const Source& source, Context& context, Reading& reading) const override {
    std::vector<Sample> samples = decode(source, context, reading);
    if (gives_u8_ && samples[0].tensor.dtype != DType::u8)
      samples[0].tensor = in_8_bits(samples[0].tensor, context);
    samples[0].geometry.was_read_as_bgr = options_.color == ReadColor::bgr;
    return samples;
  }

  std::vector<std::vector<Tensor>> examples() const override {
    return examples_of({DType::u8, DType::u16, DType::f32});
  }

  std::vector<std::vector<Tensor>> examples_among(const Sources& sources) const override {
    for (std::size_t place = 0; place < sources.size(); ++place) {
      const std::filesystem::path name = sources.name(place);
      if (!has_extension(name, jpeg_extensions) && !has_extension(name, std::span(image_extensions).first(1)))
        return examples();
    }
    return examples_of({DType::u8, DType::u16});
  }

 private:
  std::vector<Sample> decode(const Source& source, Context& context, Reading& reading) const {
    InputFile file(source);
    const Index size = file.remaining();
    if (size == 0) throw InputError("the file is empty");
    const std::string start = file.read_up_to(4);
    if (is_tiff(start)) return image_and_size(read_tiff(source, context, reading), context);
    const bool is_jpeg = start.starts_with("\xFF\xD8\xFF");
    if (!is_jpeg && start != "\x89PNG")
      throw InputError("is no JPEG, PNG or TIFF; convert it to one of them");
    if (choice_.level > 0 || choice_.page > 0)
      throw InputError("is no TIFF, so it has only page 0 and level 0");
    const Buffer buffer = Context::of(Backend::serial).allocate(size);  // not a GPU's scarce pinned memory
    auto* const bytes = static_cast<std::uint8_t*>(buffer.get());
    file.read(std::copy(start.begin(), start.end(), bytes), file.remaining());
    if (auto samples = is_jpeg ? jpeg_.read(buffer, size, context, reading) : std::nullopt)
      return std::move(*samples);

    const StoredImage stored = (is_jpeg ? decode_jpeg : decode_png)({bytes, bytes + size}, options_, context);
    return image_and_size(
        dense_on_this_thread(context, upright_view(stored.pixels, exif_orientation(stored.exif))), context);
  }

  std::vector<std::vector<Tensor>> examples_of(std::initializer_list<DType> dtypes) const {
    std::vector<std::vector<Tensor>> examples;
    for (Index channels = 1; channels <= 4; ++channels) {
      const Index fixed = options_.color == ReadColor::gray ? 1 : 3;
      if (options_.color != ReadColor::unchanged && channels != fixed) continue;
      for (const DType dtype : dtypes) {
        if (gives_u8_ && dtype != DType::u8) continue;
        for (const Dims& shape : {Dims{480, 640, channels}, Dims{4001, 3001, channels}}) {
          examples.push_back(
              {Tensor::describe(dtype, shape, Layout("HWC")), Tensor::describe(DType::i32, {2})});
        }
      }
    }
    return examples;
  }

  Tensor read_tiff(const Source& source, Context& context, const Reading& reading) const {
    if (reading.may_leave_unread) {
      Tensor unread = unread_image([source, choice = choice_, options = options_] {
        return tiff_component().open_image(source, choice, options);
      });
      if (!gives_u8_ || unread.dtype == DType::u8) return unread;
    }
    return tiff_component().read_image(source, choice_, options_, context);
  }

  std::filesystem::path path_;
  DecodeOptions options_;
  bool gives_u8_;
  TiffChoice choice_;
  JpegReader jpeg_;
};

const bool registered = register_op<ReadImages>(schema());

}  // namespace
}  // namespace foveal
