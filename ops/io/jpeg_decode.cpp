// Decodes JPEG with libjpeg-turbo. The library patches damage over with a warning, so the warnings are sorted
// here into those that leave the pixels right and those that do not.
#include <list>

#include "ops/io/exif.hpp"
#include "ops/io/jpeg_errors.hpp"
//
#include <jerror.h>

namespace foveal {
namespace {

// One channel of a file with several scans. The library's own would come from the heap, in small pages that
// are faulted in again for each large file.
class Coefficients {
 public:
  Coefficients(JDIMENSION row_blocks, JDIMENSION rows)
      : row_bytes_(row_blocks * sizeof(JBLOCK)),
        memory_(Context::of(Backend::serial).allocate(static_cast<Index>(rows * row_bytes_))) {
    rows_.reserve(rows);
  }

  // A row is zeroed when it is first asked for.
  JBLOCKARRAY rows(JDIMENSION first, JDIMENSION count) {
    while (rows_.size() < first + count) {
      void* row = static_cast<char*>(memory_.get()) + rows_.size() * row_bytes_;
      rows_.push_back(static_cast<JBLOCKROW>(std::memset(row, 0, row_bytes_)));
    }
    return rows_.data() + first;
  }

 private:
  std::size_t row_bytes_;
  Buffer memory_;
  std::vector<JBLOCKROW> rows_;
};

class Decoder {
 public:
  Decoder(Bytes file, const DecodeOptions& options) : file_(file), options_(options) {
    errors_.emit_message = on_message;
    info_.err = &errors_;
    info_.client_data = this;
    progress_.progress_monitor = limit_scans;
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&info_); }

  JpegHeader header() {
    errors_.trap.run<InputError>([&] { read_header(); });
    check_pixel_limit(info_.image_height, info_.image_width, options_);
    return {info_.image_height, info_.image_width, channels(), find_exif()};
  }

  StoredImage decode(Context& context, Index reduction) {
    JpegHeader whole = header();
    info_.scale_num = 1;
    info_.scale_denom = static_cast<unsigned>(reduction);
    StoredImage image{allocate_image(context, DType::u8, divide_up(whole.height, reduction),
                                     divide_up(whole.width, reduction), whole.channels),
                      std::move(whole.exif)};
    errors_.trap.run<InputError>([&] { read_pixels(image.pixels); });
    return image;
  }

  // Right after `header`.
  void describe_scan(JpegHeader& header) const {
    if (!has_one_huffman_scan_ || info_.progressive_mode != FALSE || info_.jpeg_color_space != JCS_YCbCr ||
        channels() != 3 || ended_early_)
      return;
    const auto sampling = [&](int part) {
      return 10 * info_.comp_info[part].h_samp_factor + info_.comp_info[part].v_samp_factor;
    };
    if ((sampling(0) != 11 && sampling(0) != 21 && sampling(0) != 22) || sampling(1) != 11 ||
        sampling(2) != 11)
      return;
    ScanLayout layout{};
    for (int part = 0; part < 3; ++part) {
      const jpeg_component_info& own = info_.comp_info[part];
      if (info_.cur_comp_info[part] != &own || own.dc_tbl_no > 1 || own.ac_tbl_no > 1) return;
      const JQUANT_TBL* steps =
          own.quant_tbl_no < NUM_QUANT_TBLS ? info_.quant_tbl_ptrs[own.quant_tbl_no] : nullptr;
      if (steps == nullptr || std::ranges::max(steps->quantval) > 255) return;
      for (const int ac : {0, 1}) {
        const JHUFF_TBL* table =
            ac == 0 ? info_.dc_huff_tbl_ptrs[own.dc_tbl_no] : info_.ac_huff_tbl_ptrs[own.ac_tbl_no];
        if (table == nullptr) return;
        layout.tables[part][ac] = HuffmanTable::from(std::span(table->bits).subspan<1>(), table->huffval);
      }
    }
    const Index across = info_.max_h_samp_factor;
    const Index down = info_.max_v_samp_factor;
    layout.luma_blocks = static_cast<int>(across * down);
    layout.units = static_cast<int>(divide_up(header.width, 8 * across) * divide_up(header.height, 8 * down));
    layout.restart_units = static_cast<int>(info_.restart_interval);
    header.scan = layout;
    header.scan_data = {info_.src->next_input_byte, info_.src->bytes_in_buffer};
  }

 private:
  void read_header() {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    info_.mem->request_virt_barray = make_coefficients;
    info_.mem->access_virt_barray = [](j_common_ptr, jvirt_barray_ptr array, JDIMENSION first,
                                       JDIMENSION count, boolean) {
      return reinterpret_cast<Coefficients*>(array)->rows(first, count);
    };
    jpeg_mem_src(&info_, file_.data(), file_.size());
    if (options_.exif) jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info_, TRUE);
    has_one_huffman_scan_ = jpeg_has_multiple_scans(&info_) == FALSE && info_.arith_code == FALSE;
  }

  std::string find_exif() const {
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (content.starts_with(exif_signature)) return std::string(content.substr(exif_signature.size()));
    }
    return {};
  }

  int channels() const {
    if (options_.color == ReadColor::unchanged) return info_.num_components == 1 ? 1 : 3;
    return options_.color == ReadColor::gray ? 1 : 3;
  }

  void read_pixels(const Tensor& image) {
    if (info_.out_color_space == JCS_CMYK) {
      read_inks(image);
    } else {
      const J_COLOR_SPACE order = options_.color == ReadColor::bgr ? JCS_EXT_BGR : JCS_EXT_RGB;
      info_.out_color_space = channels() == 1 ? JCS_GRAYSCALE : order;
      read_rows(image);
    }
    // Data left over after the last row is the only sign of some kinds of damage.
    if (options_.strict) jpeg_finish_decompress(&info_);
  }

  void read_rows(const Tensor& image) {
    jpeg_start_decompress(&info_);
    std::array<JSAMPROW, 16> rows{};
    while (info_.output_scanline < info_.output_height) {
      const JDIMENSION count = std::min<JDIMENSION>(rows.size(), info_.output_height - info_.output_scanline);
      for (JDIMENSION i = 0; i < count; ++i) rows[i] = row_of(image, info_.output_scanline + i);
      jpeg_read_scanlines(&info_, rows.data(), count);
    }
  }

  // The library turns YCCK into CMYK, but neither into RGB.
  void read_inks(const Tensor& image) {
    jpeg_start_decompress(&info_);
    JSAMPARRAY inks = info_.mem->alloc_sarray(reinterpret_cast<j_common_ptr>(&info_), JPOOL_IMAGE,
                                              info_.output_width * 4, 1);
    for (Index y = 0; y < image.shape[0]; ++y) {
      jpeg_read_scanlines(&info_, inks, 1);
      convert_inks(inks[0], row_of(image, y), image.shape[1]);
    }
  }

  void convert_inks(const std::uint8_t* inks, std::uint8_t* row, Index width) const {
    const unsigned invert = info_.saw_Adobe_marker == FALSE ? 255 : 0;  // Adobe stores no ink as 255
    const int red = options_.color == ReadColor::bgr ? 2 : 0;
    const bool gray = channels() == 1;
    for (Index x = 0; x < width; ++x, inks += 4) {
      const auto light = [&](int ink) {
        return static_cast<std::uint8_t>(((inks[ink] ^ invert) * (inks[3] ^ invert) + 127) / 255);
      };
      if (gray) {
        row[x] = static_cast<std::uint8_t>(luma(light(0), light(1), light(2)));
      } else {
        row[3 * x] = light(red);
        row[3 * x + 1] = light(1);
        row[3 * x + 2] = light(2 - red);
      }
    }
  }

  // Bytes after a scan are a camera's padding if they are few or all alike. Otherwise they are image data
  // that the decoder, thrown off by damage, never reached.
  bool is_padding(Index skipped) const {
    constexpr Index few = 16;
    if (info_.input_scan_number == 0 || skipped <= few) return true;
    const std::uint8_t* end = info_.src->next_input_byte;
    const Index count = std::min(skipped - few, end - file_.data());
    return std::all_of(end - count, end, [&](std::uint8_t byte) { return byte == end[-1]; });
  }

  bool is_harmless(int warning) const {
    // A file that ended early is whole only if its one scan then needs no more bits and leaves none over.
    if (warning == JWRN_JPEG_EOF) return has_one_huffman_scan_;
    if (warning == JWRN_EXTRANEOUS_DATA) return !ended_early_ && is_padding(errors_.msg_parm.i[0]);
    return warning == JWRN_JFIF_MAJOR || warning == JWRN_NOT_SEQUENTIAL || warning == JWRN_ADOBE_XFORM;
  }

  static void on_message(j_common_ptr codec, int level) {
    auto& self = *static_cast<Decoder*>(codec->client_data);
    if (level >= 0 || !self.options_.strict) return;
    if (codec->err->msg_code == JWRN_JPEG_EOF) self.ended_early_ = true;
    if (self.is_harmless(codec->err->msg_code)) return;
    if (self.ended_early_) self.errors_.trap.fail("the file is cut short");
    JpegErrors::fail(codec);
  }

  static jvirt_barray_ptr make_coefficients(j_common_ptr codec, int /*pool*/, boolean /*as_zeros*/,
                                            JDIMENSION row_blocks, JDIMENSION rows, JDIMENSION /*at_once*/) {
    auto& self = *static_cast<Decoder*>(codec->client_data);
    Coefficients* made = nullptr;
    try {
      made = &self.coefficients_.emplace_back(row_blocks, rows);
    } catch (const std::exception&) {
      made = nullptr;  // an exception may not pass through C
    }
    if (made == nullptr) self.errors_.trap.fail("out of memory");
    return reinterpret_cast<jvirt_barray_ptr>(made);
  }

  // Every scan passes over the whole image, so a small file of many scans could take hours.
  static void limit_scans(j_common_ptr codec) {
    auto& self = *static_cast<Decoder*>(codec->client_data);
    if (self.info_.input_scan_number > 500) self.errors_.trap.fail("it has more than the limit of 500 scans");
  }

  Bytes file_;
  DecodeOptions options_;
  JpegErrors errors_{"cannot decode the JPEG"};
  jpeg_progress_mgr progress_{};
  std::list<Coefficients> coefficients_;
  jpeg_decompress_struct info_{};
  bool has_one_huffman_scan_ = false;
  bool ended_early_ = false;
};

}  // namespace

StoredImage decode_jpeg(Bytes file, const DecodeOptions& options, Context& context) {
  return Decoder(file, options).decode(context, 1);
}

StoredImage decode_reduced_jpeg(Bytes file, const DecodeOptions& options, Context& context, int reduction) {
  return Decoder(file, options).decode(context, reduction);
}

JpegHeader read_jpeg_header(Bytes file, const DecodeOptions& options) {
  Decoder decoder(file, options);
  JpegHeader header = decoder.header();
  decoder.describe_scan(header);
  return header;
}

}  // namespace foveal
