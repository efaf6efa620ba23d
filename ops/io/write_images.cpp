// write_images: one PNG, JPEG or TIFF file for each sample.
#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/io/codecs.hpp"
#include "ops/io/host_copy.hpp"
#include "ops/io/list_sources.hpp"
#include "ops/io/output_folder.hpp"
#include "ops/io/tiff.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

Schema schema() {
  return {
      .name = "write_images",
      .summary = "Writes each sample as a PNG, JPEG or TIFF file.",
      .details =
          "The file is at the input's relative path. Without `format`, an input with a JPEG, PNG or TIFF "
          "extension "
          "keeps it, and any other gets `.png`. With `format`, the extension is `.png`, `.jpg` or `.tif`.\n\n"
          "PNG takes u8 and u16 with 1 to 4 channels (grey, grey and alpha, RGB, RGBA), and is compressed "
          "for speed. JPEG takes u8 with 1 or 3 channels, and is baseline with 4:2:0 chroma. TIFF takes any "
          "dtype but bf16 and any number of channels, and is uncompressed. It writes the channels as they "
          "come, so after `read_images` or `color` has given BGR, "
          "set `color: bgr` here too, or the file has red and blue exchanged. No EXIF data or colour profile "
          "is "
          "written.",
      .inputs = {{"images", "HWC, CHW or HW, with or without an N of 1"}},
      .parameters = {OutputFolder::parameter(),
                     {.name = "format",
                      .kind = Kind::word,
                      .help = "by default the input's, or png where the input is no image",
                      .words = {"png", "jpeg", "jpg", "tiff", "tif"}},
                     {.name = "quality",
                      .kind = Kind::integer,
                      .help = "of a JPEG, on libjpeg's scale",
                      .fallback = 95,
                      .least = 1,
                      .most = 100},
                     {.name = "color",
                      .kind = Kind::word,
                      .help = "the order of the colours that it is given",
                      .fallback = "rgb",
                      .words = {"rgb", "bgr"}}}};
}

void check_image(const Tensor& image) {
  const Layout& layout = image.layout;
  if (layout.empty())
    throw UsageError(
        "an image needs a layout: give read_npy `layout: HWC`, CHW or HW, or onnx `layout: NCHW` or NHW");
  if (!layout.has('H') || !layout.has('W') || image.extent('N') != 1 || layout.has('D')) {
    throw UsageError(
        "an image has the layout HWC, CHW or HW, and any N is 1, but it is {}; write_npy takes any",
        to_string(image));
  }
}

void check_fits_png(const Tensor& image) {
  if (image.dtype != DType::u8 && image.dtype != DType::u16) {
    throw UsageError(
        "an image is u8 or u16, not {}; `cast` it to u8 first, with `scale: 255` if it spans 0 to 1, or set "
        "`format: tiff`",
        name_of(image.dtype));
  }
  if (image.size() == 0) throw UsageError("{} has no pixels to write", to_string(image));
  if (image.extent('C') > 4) {
    throw UsageError("an image has 1 to 4 channels, not {}; `format: tiff` and write_npy take any number",
                     image.extent('C'));
  }
}

void check_fits_jpeg(const Tensor& image) {
  if (image.dtype != DType::u8) throw UsageError("JPEG cannot hold u16; `cast` to u8, or set `format: png`");
  if (image.extent('C') % 2 == 0) throw UsageError("JPEG cannot hold alpha; set `format: png`");
}

class WriteImages : public Writer {
 public:
  explicit WriteImages(const Parameters& parameters)
      : folder_(parameters),
        quality_(static_cast<int>(parameters.integer("quality"))),
        is_bgr_(parameters.text("color") == "bgr") {
    if (!parameters.has("format")) return;
    const std::string& format = parameters.text("format");
    extension_ = format == "png" ? ".png" : format.starts_with("tif") ? ".tif" : ".jpg";
  }

  std::optional<fs::path> destination(const Source& source) const override { return file_for(source); }

  void check(Inputs inputs) const override {
    const Tensor& image = inputs[0].tensor;
    const fs::path file = file_for(source_of(inputs[0]));
    const bool is_jpeg = has_extension(file, jpeg_extensions);
    check_image(image);
    if (is_bgr_ && image.extent('C') > 3)
      throw UsageError("`color: bgr` takes at most 3 channels, not {}", image.extent('C'));
    if (has_extension(file, tiff_extensions)) return tiff_component().check_fits_tiff(image);
    check_fits_png(image);
    if (is_jpeg) check_fits_jpeg(image);
    const Index longest_side = is_jpeg ? 65500 : std::numeric_limits<std::int32_t>::max();
    if (std::max(image.extent('H'), image.extent('W')) > longest_side) {
      throw UsageError("{} has a side above {} pixels, the most in a {}", to_string(image), longest_side,
                       is_jpeg ? "JPEG; set `format: png`" : "PNG");
    }
  }

  std::string write(Inputs inputs) const override {
    const Tensor& image = inputs[0].tensor;
    Tensor view = image;
    view.layout = Layout("HWC");
    view.shape = {image.extent('H'), image.extent('W'), image.extent('C')};
    view.strides = {image.stride('H'), image.stride('W'), image.stride('C')};
    if (is_bgr_ && view.shape[2] == 3) {
      view.data = view.as<std::byte>() + 2 * view.strides[2] * size_of(view.dtype);
      view.strides[2] = -view.strides[2];
    }
    const Tensor pixels = dense_on_this_thread(Context::of(Backend::serial), view);
    const fs::path file = file_for(source_of(inputs[0]));
    if (has_extension(file, tiff_extensions)) {
      tiff_component().write_image(file, pixels);
    } else {
      write_file_atomically(
          file, {has_extension(file, jpeg_extensions) ? encode_jpeg(pixels, quality_) : encode_png(pixels)});
    }
    return {};
  }

 private:
  fs::path file_for(const Source& source) const {
    if (!extension_.empty()) return folder_.file_for(source, extension_);
    const fs::path own = fs::path(source.name).extension();
    return folder_.file_for(source, has_extension(own, image_extensions) ? own.c_str() : ".png");
  }

  OutputFolder folder_;
  int quality_;
  bool is_bgr_;
  std::string extension_;  // empty: the input's
};

const bool registered = register_op<WriteImages>(schema());

}  // namespace
}  // namespace foveal
