// Each SIMD lane scans a window of its own, straight from the input. The unit is a tile of an output row.
#include <algorithm>
#include <cmath>

#include "ops/pooling/host_parts.hpp"

namespace foveal::pooling {
namespace {

Index tile_pixels(const Plan& plan) {
  return std::clamp<Index>(std::min<Index>(2048, most_code / plan.w.stride) / plan.inner, 1, plan.w.outputs);
}

double cost(const HostWork& work) {
  if (!fits_a_scan(work, true)) return HUGE_VAL;
  const RowSites sites(work);
  const Uncut uncut(work.plan.w);
  const auto cost_of = [&](Index windows) {
    const auto count = static_cast<double>(round_up<Index>(sites.count(windows), 4));
    return windows == 0 ? 0 : scan_cost + count * (static_cast<double>(work.plan.reach()) + site_cost);
  };
  const Index whole = uncut.end - uncut.begin;
  return scan_cost + cost_of(whole) + static_cast<double>(work.plan.w.outputs - whole) * cost_of(1);
}

Index units(const HostWork& work) {
  const Plan& plan = work.plan;
  return plan.outer * plan.d.outputs * plan.h.outputs * divide_up(plan.w.outputs, tile_pixels(plan));
}

void run(const HostWork& work, Index begin, Index end) {
  const Plan& plan = work.plan;
  const Index tile = tile_pixels(plan);
  const Index tiles = divide_up(plan.w.outputs, tile);
  const Uncut uncut(plan.w);
  const RowSites row_sites(work);
  RowCursor row(plan, begin / tiles);
  Index first_x = begin % tiles * tile;

  HostScratch scratch;
  TapList taps(scratch, plan.reach(), work);
  Site* sites = scratch.take<Site>(row_sites.count(tile));
  row_sites.place(sites, tile, {});
  const auto first_of = [&](Index unit) {
    return (unit / tiles * plan.w.outputs + unit % tiles * tile) * plan.inner;
  };
  Results results(scratch, work, tile * plan.inner, first_of(begin), first_of(end));
  results.number(0, tile, 0);
  ByteOrder order;
  Scan scan = work.scan();
  scan.order = row_sites.order(order);
  scan.codes = results.codes;

  for (Index unit = begin; unit < end; ++unit) {
    const Index end_x = std::min(first_x + tile, plan.w.outputs);
    std::byte* values = results.values((end_x - first_x) * plan.inner);
    for (Index x = first_x; x < end_x;) {
      const Index run = std::min(uncut.run(x), end_x - x);
      const Taps<Index> w = plan.w.window(x);
      const Index start = row.offset() + w.first * plan.inner;
      scan.start = work.element(start);
      scan.taps = taps.of(row.d.count, row.h.count, w.count);
      scan.sites = {sites, static_cast<std::size_t>(row_sites.count(run))};
      scan.divisor = work.rule.divisor<double>(row.d, row.h, w);
      scan.values = values + (x - first_x) * plan.inner * size_of(work.scanner.lane_dtype);
      scan.ahead = work.ahead(row.offset(), 1, row.d, row.h, x, run, std::ssize(scan.sites));
      work.scanner.scan(scan);
      results.write_indices(work.rule.flat_indices ? start : row.pixel() + w.first, run * plan.inner);
      x += run;
    }
    results.write_values((end_x - first_x) * plan.inner);
    first_x = end_x < plan.w.outputs ? end_x : 0;
    if (first_x == 0) row.advance();
  }
}

}  // namespace

const HostKernel whole_windows{"each SIMD lane scans a window", cost, units, run};

}  // namespace foveal::pooling
