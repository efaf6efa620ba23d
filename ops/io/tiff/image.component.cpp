// Reads one image of a file, whole or by regions.
#include <map>
#include <mutex>

#include "ops/io/codec_support.hpp"
#include "ops/io/exif.hpp"
#include "ops/io/host_copy.hpp"
#include "ops/io/lone_file.hpp"
#include "ops/io/tiff/decoder.hpp"
#include "ops/io/tiff/pages.hpp"
#include "ops/io/tiff/parts.hpp"

namespace foveal::tiff {
namespace {

// Decoded chunks are kept up to this, or to what one call needs, since neighbouring regions share them.
constexpr Index cache_bytes = Index{128} << 20;

Tensor allocate_like(Context& context, const Tensor& image) {
  return Tensor::allocate(context, Memory::host, image.dtype, image.shape, image.layout);
}

// Where a window of the upright image lies as stored: the inverse of upright_view.
Window stored_window(Window window, const Tensor& stored, int orientation) {
  if (orientation >= 5) window = {window.x, window.y, window.width, window.height};
  if (reverses_rows(orientation)) window.y = stored.shape[0] - window.y - window.height;
  if (reverses_columns(orientation)) window.x = stored.shape[1] - window.x - window.width;
  return window;
}

// Each of the two is dense, and shows its window of one image.
void copy_overlap(const Tensor& from, const Window& has, const Tensor& to, const Window& wants) {
  const Index left = std::max(has.x, wants.x);
  const Index right = std::min(has.x + has.width, wants.x + wants.width);
  const Index pixel = from.shape[2] * size_of(from.dtype);
  for (Index y = std::max(has.y, wants.y); y < std::min(has.y + has.height, wants.y + wants.height); ++y) {
    std::memcpy(row_of(to, y - wants.y) + (left - wants.x) * pixel,
                row_of(from, y - has.y) + (left - has.x) * pixel, (right - left) * pixel);
  }
}

// A page that is open already, for a further thread, since libtiff serves one thread a handle.
struct Worker {
  Worker(const Source& source, std::uint64_t page_offset, const DecodeOptions& options, const Decoder& open)
      : file(source), page(file, page_offset, options, Values::shown) {
    if (page.image().shape != open.image().shape || page.image().dtype != open.image().dtype ||
        page.window_of_chunk(0) != open.window_of_chunk(0)) {
      throw InputError("changed while it was read");
    }
  }

  File file;
  Decoder page;
};

class Regions : public RegionReader {
 public:
  Regions(const Source& source, const TiffChoice& choice, const DecodeOptions& options)
      : source_(source),
        options_(options),
        file_(source),
        page_offset_(choose_page(file_, choice, options.strict)),
        page_(file_, page_offset_, options, Values::shown) {
    page_.check_complete();
  }

  Tensor describe() const override {
    Dims shape = page_.image().shape;
    if (page_.orientation() >= 5) std::swap(shape[0], shape[1]);
    return Tensor::describe(page_.image().dtype, shape, page_.image().layout);
  }

  void read(const Context& context, std::span<const Window> windows, const Batch& regions) override {
    PooledVector<Window> stored;
    for (const Window& window : windows)
      stored.push_back(stored_window(window, page_.image(), page_.orientation()));
    const PooledVector<Index> missing = make_room_for(stored);
    context.run_tasks({"foveal::decode_tiff", "one task a strip or tile of the file"}, std::ssize(missing),
                      [&](Index i) { decode(missing[i]); });
    context.run_tasks({"foveal::gather_region", "one task a region"}, std::ssize(stored),
                      [&](Index i) { gather(stored[i], regions[i].tensor); });
  }

 private:
  struct Chunk {
    Tensor pixels;
    Index last_call = 0;
  };

  // Gives the chunks that are yet to be decoded.
  PooledVector<Index> make_room_for(std::span<const Window> windows) {
    ++calls_;
    PooledVector<Index> missing;
    for (const Window& window : windows) {
      page_.for_each_chunk_in(window, [&](Index number) {
        const auto [entry, is_new] = chunks_.try_emplace(number);
        entry->second.last_call = calls_;
        if (!is_new) return;
        entry->second.pixels = window_of(page_.image(), page_.window_of_chunk(number));
        held_bytes_ += entry->second.pixels.bytes();
        missing.push_back(number);
      });
    }
    if (held_bytes_ <= cache_bytes) return missing;
    PooledVector<std::pair<Index, Index>> by_age;
    for (const auto& [number, chunk] : chunks_) by_age.emplace_back(chunk.last_call, number);
    std::ranges::sort(by_age);
    for (const auto& [last_call, number] : by_age) {
      if (last_call == calls_ || held_bytes_ <= cache_bytes * 7 / 8) break;  // so that few calls need sort
      held_bytes_ -= chunks_.extract(number).mapped().pixels.bytes();
    }
    return missing;
  }

  void decode(Index number) {
    std::unique_ptr<Worker> worker;
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      worker = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!worker) worker = std::make_unique<Worker>(source_, page_offset_, options_, page_);
    Tensor& pixels = chunks_.at(number).pixels;
    pixels = allocate_like(Context::of(Backend::serial), pixels);
    worker->page.decode(number, pixels);
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(worker));
  }

  void gather(const Window& window, const Tensor& region) const {
    Context& serial = Context::of(Backend::serial);
    const bool is_upright = page_.orientation() == 1;
    const Tensor stored = is_upright ? region : allocate_like(serial, window_of(page_.image(), window));
    page_.for_each_chunk_in(window, [&](Index number) {
      copy_overlap(chunks_.at(number).pixels, page_.window_of_chunk(number), stored, window);
    });
    if (is_upright) return;
    const Tensor upright = upright_view(stored, page_.orientation());
    const StridedCopy copy{region.data, upright.data, upright.shape, upright.strides};
    copy_strided(serial, "foveal::rearrange", size_of(region.dtype), {&copy, 1});
  }

  Source source_;
  DecodeOptions options_;
  File file_;
  std::uint64_t page_offset_;
  Decoder page_;
  std::map<Index, Chunk> chunks_;
  Index held_bytes_ = 0;
  Index calls_ = 0;
  std::mutex mutex_;  // for idle_
  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace

Tensor read_image(const Source& source, const TiffChoice& choice, const DecodeOptions& options,
                  Context& context) {
  File file(source);
  const std::uint64_t offset = choose_page(file, choice, options.strict);
  Decoder page(file, offset, options, Values::shown);
  check_size(page.image(), "the image", options.max_pixels);
  page.check_complete();
  const Tensor stored = allocate_like(context, page.image());
  for_each_part(context, page.chunk_count(), stored.bytes(), [&](Index begin, Index end) {
    if (begin == 0) return page.decode_range(begin, end, stored);
    Worker(source, offset, options, page).page.decode_range(begin, end, stored);
  });
  return dense_on_this_thread(context, upright_view(stored, page.orientation()));
}

std::unique_ptr<RegionReader> open_image(const Source& source, const TiffChoice& choice,
                                         const DecodeOptions& options) {
  return std::make_unique<Regions>(source, choice, options);
}

}  // namespace foveal::tiff
