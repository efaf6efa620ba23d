// Pools in two scans. The first takes the columns of windows, along D and H, where every lane is of use
// however few the channels are. It leaves them in padded rows in the cache, so that for the second, along W,
// all windows are alike. The unit is a block.
#include <algorithm>
#include <cmath>

#include "ops/pooling/host_parts.hpp"

namespace foveal::pooling {
namespace {

constexpr Index vector_bytes = sizeof(ByteOrder);  // at most; padding is written in such pieces

// The input pixels, with any padding, that so many neighbouring windows cover.
Index covered(const Axis& w, Index windows) { return (windows - 1) * w.stride + w.span(); }

// A block is several planes, or some output rows of one, or a tile of one row.
struct Blocks {
  Index tile;  // pixels
  Index rows = 1;
  Index planes = 1;
  Index width;  // the most elements of data in a padded row
  Index lead;   // the elements before them
  Index pitch;
  Index row_step;  // the input pixels from one row of uncut windows to the next
  Index tiles;     // of a row
  Index bands;     // of a plane

  explicit Blocks(const HostWork& work) {
    constexpr Index usual_bytes = 8 << 10;       // of the padded rows
    constexpr Index most_read_bytes = 64 << 10;  // leaves threads enough blocks to share
    const Plan& plan = work.plan;
    const Axis& w = plan.w;
    const Index lanes = vector_bytes / size_of(work.scanner.lane_dtype);
    const Index usual = usual_bytes / size_of(work.scanner.lane_dtype);
    // Neighbouring tiles both scan the columns that their windows share, so a tile is several windows wide.
    tiles = divide_up(w.outputs, divide_up(std::max(usual / plan.inner, 4 * w.span()), w.stride));
    tile = divide_up(w.outputs, tiles);
    tiles = divide_up(w.outputs, tile);
    const Index trailing = std::max<Index>(covered(w, w.outputs) - w.leading - w.length, 0);
    lead = round_up(w.leading * plan.inner, lanes);
    width = std::min(w.length, covered(w, tile) - (tiles == 1 ? w.leading : 0)) * plan.inner;
    pitch = lead + round_up(width, lanes) + round_up(trailing * plan.inner, lanes);
    row_step = std::min(plan.h.stride, plan.h.length) * w.length;
    const Index all_rows = plan.d.outputs * plan.h.outputs;
    if (tiles == 1 && plan.volume() < most_code && all_rows < most_code / (row_step * plan.inner)) {
      const Index plane_bytes = plan.volume() * size_of(work.rule.dtype);
      const Index whole = std::min(2 * usual / (pitch * all_rows), most_read_bytes / plane_bytes);
      // More planes share the cost of a scan, but placing their sites pays only if many blocks use them.
      const Index enough = std::max({Index{8}, 48 / all_rows, plan.outer / 32});
      planes = std::clamp<Index>(std::min(whole, enough), 1, plan.outer);
      rows =
          whole > 0 ? all_rows : std::min(usual / pitch, most_read_bytes / divide_up(plane_bytes, all_rows));
      rows = std::clamp<Index>(rows, 1, all_rows);
    }
    bands = divide_up(all_rows, rows);
  }

  // The element of the output at which a block starts.
  Index first_of(const Plan& plan, Index unit) const {
    const Index plane = std::min(unit / tiles / bands * planes, plan.outer);
    const Index row = plane * plan.d.outputs * plan.h.outputs + unit / tiles % bands * rows;
    return (row * plan.w.outputs + unit % tiles * tile) * plan.inner;
  }
};

class ColumnsFirst {
 public:
  ColumnsFirst(const HostWork& work, Index first_unit, Index end_unit)
      : work_(work),
        plan_(work.plan),
        blocks_(work),
        lanes_(work.scanner.lanes),
        lane_bytes_(size_of(work.scanner.lane_dtype)),
        x_(first_unit % blocks_.tiles * blocks_.tile),
        y_(first_unit / blocks_.tiles % blocks_.bands * blocks_.rows),
        plane_(first_unit / blocks_.tiles / blocks_.bands * blocks_.planes),
        row_(plan_, plane_ * all_rows() + y_),
        uncut_rows_(plan_.h),
        row_sites_(work),
        column_taps_(scratch_, plan_.d.reach() * plan_.h.reach(), work),
        results_(scratch_, work, block_rows() * blocks_.tile * plan_.inner,
                 blocks_.first_of(plan_, first_unit), blocks_.first_of(plan_, end_unit)),
        down_(work.scan()),
        across_(work.scan()) {
    const Index bytes = block_rows() * blocks_.pitch * lane_bytes_;
    columns_ = scratch_.take<std::byte>(bytes + vector_bytes);
    column_codes_ = scratch_.take<std::byte>(bytes + vector_bytes);
    std::memset(columns_, 0, bytes + vector_bytes);  // a NaN or a subnormal in an unused lane slows a scan
    across_.end = columns_ + bytes + vector_bytes;
    const TapList::Step step{plan_.w.dilation * plan_.inner, plan_.w.dilation * work.index_pitch()};
    across_.taps = TapList(scratch_, plan_.w.kernel, {}, {}, step).of(1, 1, plan_.w.kernel);
    across_.order = row_sites_.order(order_);
    across_.codes = results_.codes;
    down_sites_ = scratch_.take<Site>(block_rows() * divide_up(blocks_.width, lanes_));
    place_sites_across();
    make_padding();
    if (!work.rule.average) return;
    across_.divisors = divisors_ =
        scratch_.take<std::byte>(block_rows() * blocks_.tile * plan_.inner * lane_bytes_);
    row_divisors_ = scratch_.take<double>(blocks_.rows);
    std::fill_n(row_divisors_, blocks_.rows, 0);
  }

  void pool_next_block() {
    const Axis& w = plan_.w;
    Block block{std::min(blocks_.planes, plan_.outer - plane_), std::min(blocks_.rows, all_rows() - y_),
                std::min(blocks_.tile, w.outputs - x_)};
    const Index start = x_ * w.stride - w.leading;
    block.first = std::max<Index>(start, 0);
    block.before = block.first - start;
    block.columns = std::min(w.length, start + covered(w, block.windows)) - block.first;
    block.after = covered(w, block.windows) - block.before - block.columns;

    if (block.planes != planes_placed_) place_sites_down(block.planes);

    // Columns first is not the order of a scan. Where that could show in values, codes settle it.
    RowCursor next = row_;
    const bool had_codes = work_.rule.indexed || order_shows_;
    order_shows_ = scan_down(block, had_codes, next) && !work_.rule.average;
    if (order_shows_ && !had_codes) scan_down(block, true, next = row_);
    const Index count = block.planes * block.rows * block.windows * plan_.inner;
    across_.values = results_.values(count);
    scan_across(block, had_codes || order_shows_);
    results_.write_indices(
        work_.rule.flat_indices ? row_.offset() + start * plan_.inner : row_.pixel() + start, count);
    results_.write_values(count);

    x_ += block.windows;
    if (x_ < w.outputs) return;
    x_ = 0;
    row_ = next;
    y_ += block.rows;
    if (y_ < all_rows()) return;
    y_ = 0;
    plane_ += block.planes;
    row_.skip_planes(block.planes - 1);
  }

 private:
  struct Block {
    Index planes, rows, windows;
    Index first = 0;  // input pixels: where its columns start, how many they are, and the padding around them
    Index columns = 0;
    Index before = 0;
    Index after = 0;
  };

  Index all_rows() const { return plan_.d.outputs * plan_.h.outputs; }
  Index block_rows() const { return blocks_.planes * blocks_.rows; }

  // Row by row, so that one scan takes all rows whose windows are alike.
  void place_sites_down(Index planes) {
    planes_placed_ = planes;
    Site* site = down_sites_;
    for (Index y = 0; y < blocks_.rows; ++y) {
      for (Index plane = 0; plane < planes; ++plane) {
        const Site first{plane * plan_.volume() + y * blocks_.row_step * plan_.inner,
                         (plane * blocks_.rows + y) * blocks_.pitch};
        for (Index i = 0; i < blocks_.width; i += lanes_) *site++ = {first.from + i, first.to + i};
      }
    }
  }

  void place_sites_across() {
    Site* site = across_sites_ = scratch_.take<Site>(block_rows() * row_sites_.count(blocks_.tile));
    for (Index plane = 0, row = 0; plane < blocks_.planes; ++plane) {
      for (Index y = 0; y < blocks_.rows; ++y, ++row) {
        const Index to = row * blocks_.tile * plan_.inner;
        site = row_sites_.place(site, blocks_.tile, {row * blocks_.pitch, to});
        results_.number(to, blocks_.tile,
                        (work_.rule.flat_indices ? plane * plan_.volume() : 0) +
                            y * blocks_.row_step * work_.index_pitch());
      }
    }
  }

  void make_padding() {
    with_type(work_.scanner.lane_dtype, [&]<class T>(T) {
      if constexpr (std::is_arithmetic_v<T>) {
        std::array<T, vector_bytes / sizeof(T)> values;
        values.fill(work_.rule.average ? T{0} : weakest<T>(true));
        padding_ = bits_as<ByteOrder>(values);
      }
    });
    const Index codes = lane_bytes_ == 4 ? padding_code * ((Index{1} << 32) + 1) : padding_code;
    code_padding_ = bits_as<ByteOrder>(std::array{codes, codes, codes, codes});
  }

  // Leaves `row` after the block's first plane, and tells what Scanner::scan does.
  bool scan_down(const Block& block, bool with_codes, RowCursor& row) {
    const Scanner scanner = with_codes ? scanner_for(work_.rule.dtype, Reduction::indexed) : work_.scanner;
    const Index sites = block.planes * divide_up(block.columns * plan_.inner, lanes_);
    const Index all_sites = block.rows * (sites + block.planes * row_sites_.count(block.windows));

    if (blocks_.planes == 1) {
      down_.ahead = work_.ahead(row.offset(), block.rows, row.d, row.h, x_, block.windows, all_sites);
    } else if (work_.prefetches) {
      const Index volume = block.planes * plan_.volume();
      down_.ahead = {reinterpret_cast<std::intptr_t>(work_.element(plane_ * plan_.volume() + volume)),
                     divide_up(volume * size_of(work_.rule.dtype), all_sites), 1};
    }
    bool order_shows = false;
    for (Index y = 0; y < block.rows;) {
      const Index run = std::min(uncut_rows_.run(row.y()), block.rows - y);
      down_.sites = {down_sites_, static_cast<std::size_t>(run * sites)};
      const Index to = (y * blocks_.pitch + blocks_.lead) * lane_bytes_;
      down_.start = work_.element(row.offset() + block.first * plan_.inner);
      down_.taps = column_taps_.of(row.d.count, row.h.count, 1);
      down_.first_code = (row.pixel() - row_.pixel() - y * blocks_.row_step) * work_.index_pitch();
      down_.values = columns_ + to;
      down_.codes = column_codes_ + to;
      order_shows |= scanner.scan(down_);
      down_.ahead.address += run * sites * down_.ahead.bytes_a_site;
      for (Index i = 0; work_.rule.average && i < run; ++i) set_divisors(block, y + i, row);
      y += run;
      row.advance(run);
    }
    return order_shows;
  }

  void scan_across(const Block& block, bool with_codes) {
    pad(block, columns_, padding_);
    if (with_codes) pad(block, column_codes_, code_padding_);
    const Index first = (blocks_.lead - block.before * plan_.inner) * lane_bytes_;
    across_.start = columns_ + first;
    across_.given_codes = column_codes_ + first;
    across_.sites = {across_sites_,
                     static_cast<std::size_t>(block.planes * block.rows * row_sites_.count(block.windows))};
    across_.ahead = down_.ahead;
    const Reduction maximum = with_codes ? Reduction::merge : Reduction::numbers;
    scanner_for(work_.scanner.lane_dtype, work_.rule.average ? Reduction::mean : maximum).scan(across_);
  }

  // The first scan stores whole vectors, so this follows it each time.
  void pad(const Block& block, std::byte* rows, ByteOrder pattern) const {
    const Index pixel_bytes = plan_.inner * lane_bytes_;
    const Index before = block.before * pixel_bytes;
    const Index data = block.columns * pixel_bytes;
    const Index after = block.after * pixel_bytes;
    const Index pitch = blocks_.pitch * lane_bytes_;
    std::byte* const first = rows + blocks_.lead * lane_bytes_;
    const auto fill = [&, count = block.planes * block.rows](Index offset) {
      for (Index row = 0; row < count; ++row)
        std::memcpy(first + row * pitch + offset, pattern.data(), vector_bytes);
    };
    for (Index i = 0; i < before; i += vector_bytes) fill(-i - vector_bytes);
    for (Index i = 0; i < after; i += vector_bytes) fill(data + i);
  }

  // Those of most rows are the same as in the last block.
  void set_divisors(const Block& block, Index y, const RowCursor& row) {
    const auto divisor_of = [&](const Taps<Index>& w) { return work_.rule.divisor<double>(row.d, row.h, w); };
    const double uncut_divisor = divisor_of({0, plan_.w.kernel, plan_.w.kernel});
    if (std::exchange(row_divisors_[y], uncut_divisor) == uncut_divisor && blocks_.tiles == 1) return;
    const Uncut uncut(plan_.w);
    const Index width = blocks_.tile * plan_.inner;
    const auto set = [&]<class Lane>(Lane* first) {
      for (Index x = x_, end = x_ + block.windows; x < end;) {
        const Index run = std::min(uncut.run(x), end - x);
        std::fill_n(first + (x - x_) * plan_.inner, run * plan_.inner,
                    static_cast<Lane>(divisor_of(plan_.w.window(x))));
        x += run;
      }
      for (Index plane = 1; plane < blocks_.planes; ++plane)
        std::copy_n(first, width, first + plane * blocks_.rows * width);
    };
    lane_bytes_ == 4 ? set(reinterpret_cast<float*>(divisors_) + y * width)
                     : set(reinterpret_cast<double*>(divisors_) + y * width);
  }

  const HostWork& work_;
  const Plan& plan_;
  const Blocks blocks_;
  const Index lanes_;
  const Index lane_bytes_;
  Index x_, y_, plane_;  // where the next block starts; y_ counts through D and H
  RowCursor row_;
  bool order_shows_ = false;  // in the last block, and so perhaps in the next
  const Uncut uncut_rows_;
  const RowSites row_sites_;
  HostScratch scratch_;
  TapList column_taps_;
  Results results_;
  Scan down_;
  Scan across_;
  Site* down_sites_ = nullptr;
  Index planes_placed_ = 0;
  Site* across_sites_ = nullptr;
  std::byte* columns_;  // the padded rows
  std::byte* column_codes_;
  std::byte* divisors_ = nullptr;
  double* row_divisors_ = nullptr;
  ByteOrder order_{}, padding_{}, code_padding_{};
};

double cost(const HostWork& work) {
  const Plan& plan = work.plan;
  const Axis& w = plan.w;
  const bool is_mostly_padding = covered(w, w.outputs) > 8 * w.length + 64;
  if (!fits_a_scan(work, false) || w.kernel > most_taps || is_mostly_padding) return HUGE_VAL;
  const auto down = static_cast<double>(
      divide_up<Index>(std::min(w.length, covered(w, w.outputs)) * plan.inner, work.scanner.lanes));
  const auto across = static_cast<double>(RowSites(work).count(w.outputs));
  return scan_cost / 3 + down * (static_cast<double>(plan.d.reach() * plan.h.reach()) + site_cost) +
         across * (static_cast<double>(w.kernel) * (work.rule.indexed ? 2 : 1) + site_cost);
}

Index units(const HostWork& work) {
  const Blocks blocks(work);
  return divide_up(work.plan.outer, blocks.planes) * blocks.bands * blocks.tiles;
}

void run(const HostWork& work, Index begin, Index end) {
  ColumnsFirst kernel(work, begin, end);
  for (Index unit = begin; unit < end; ++unit) kernel.pool_next_block();
}

}  // namespace

const HostKernel columns_first{"SIMD lanes scan the columns of windows, and then rows of those", cost, units,
                               run};

}  // namespace foveal::pooling
