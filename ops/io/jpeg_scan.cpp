#include "ops/io/jpeg_scan.hpp"

#include <algorithm>
#include <cstring>

namespace foveal {

HuffmanTable HuffmanTable::from(std::span<const std::uint8_t, 16> counts,
                                std::span<const std::uint8_t, 256> symbols) {
  HuffmanTable table{};
  std::ranges::copy(symbols, table.symbols);
  for (int n = 0, code = 0, place = 0; n < 16; ++n, code *= 2) {
    table.offsets[n] = place - code;
    place += counts[n];
    code += counts[n];
    table.limits[n] = code << (15 - n);
  }
  return table;
}

std::optional<Scan> upload_scan(const ScanLayout& layout, std::span<const std::uint8_t> data,
                                Context& context) {
  constexpr std::size_t most_bytes = std::size_t{1} << 27;  // so that an int counts its bits
  constexpr std::uint8_t first_restart = 0xD0;
  constexpr std::uint8_t end_of_image = 0xD9;
  constexpr Index spare = 16;
  const int intervals = layout.restart_units == 0 ? 1 : divide_up(layout.units, layout.restart_units);
  if (data.size() > most_bytes || std::ssize(data) < Index{2} * intervals) return {};

  const Index head = sizeof(ScanLayout) + intervals * sizeof(int);
  const Buffer staged = context.allocate(head + std::ssize(data) + spare, Memory::host);
  auto* const ends = reinterpret_cast<int*>(new (staged.get()) ScanLayout(layout) + 1);
  auto* const bytes = reinterpret_cast<std::uint8_t*>(ends + intervals);
  std::uint8_t* to = bytes;
  const std::uint8_t* const last = &data.back();
  const std::uint8_t* from = data.data();
  for (int interval = 0; interval < intervals;) {
    const auto* mark =
        from < last ? static_cast<const std::uint8_t*>(std::memchr(from, 0xFF, last - from)) : nullptr;
    if (mark == nullptr) return {};
    to = std::copy(from, mark + (mark[1] == 0 ? 1 : 0), to);
    from = mark + (mark[1] == 0xFF ? 1 : 2);  // a marker may be preceded by any number of these
    if (mark[1] == 0 || mark[1] == 0xFF) continue;
    if (mark[1] != (interval + 1 == intervals ? end_of_image : first_restart + interval % 8)) return {};
    ends[interval++] = static_cast<int>(to - bytes);
  }
  to = std::fill_n(to, spare, 0xFF);

  const Index size = head + (to - bytes);
  const Buffer owner = context.allocate(size, Memory::device);
  context.copy(owner.get(), Memory::device, staged.get(), Memory::host, size);
  context.wait();
  const auto* start = static_cast<const std::uint8_t*>(owner.get());
  return Scan{static_cast<const ScanLayout*>(owner.get()), start + head,
              reinterpret_cast<const int*>(start + sizeof(ScanLayout)), intervals, owner};
}

}  // namespace foveal
