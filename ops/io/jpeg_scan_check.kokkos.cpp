// One team walks a scan's codes. Restart intervals are walked apart. A scan without them is cut into pieces,
// each walked from a guess at first: Huffman codes soon fall into step from any start, so after a few rounds,
// in which a piece starts where the one before it ended, nothing changes any more.
#include "backends/gpu_loops.hpp"
#include "backends/gpu_turn.hpp"
#include "ops/io/jpeg_scan.hpp"

namespace foveal {
namespace {

struct Place {
  int bit;
  int step;  // 64 * the block within its unit + the coefficient within the block
};

struct Tally {
  int units = 0;        // that end within the data
  int early_units = 0;  // that end before its last byte
  int faults = 0;

  FOVEAL_FUNCTION bool fits(int expected) const {
    return faults == 0 && early_units < expected && expected <= units;
  }
};

struct Shared {
  ScanLayout layout;
  Place starts[team_threads];
  Place ends[team_threads];
  Tally tallies[team_threads];
  bool is_stale[team_threads];
  int has_changed[2];
};

FOVEAL_FUNCTION std::uint64_t big_endian(std::uint32_t word) {
  return word << 24 | (word & 0xFF00) << 8 | (word >> 8 & 0xFF00) | word >> 24;
}

struct CheckScan {
  const ScanLayout* layout;
  const std::uint32_t* words;
  const int* ends;
  int intervals;
  int* is_whole;

  static Index size() { return 1; }

  // Takes every code that starts before `limit`, in data that ends at `end`. Both count bits.
  FOVEAL_FUNCTION Place walk(const ScanLayout& own, Place at, int limit, int end, Tally& result) const {
    Tally tally;
    int word = -2;
    std::uint64_t window = 0;
    while (at.bit < limit) {
      if (const int now = at.bit / 32; now != word) {
        window = (now == word + 1 ? window : big_endian(words[now])) << 32 | big_endian(words[now + 1]);
        word = now;
      }
      const auto bits = static_cast<int>(window >> (48 - at.bit % 32) & 0xFFFF);
      const int block = at.step / 64;
      const int coefficient = at.step % 64;
      const HuffmanTable& table =
          own.tables[greater(block - own.luma_blocks + 1, 0)][coefficient > 0 ? 1 : 0];
      int n = 0;
      FOVEAL_UNROLL
      for (int half = 8; half > 0; half /= 2) n += bits >= table.limits[n + half - 1] ? half : 0;
      const int symbol = table.symbols[((bits >> (15 - n)) + table.offsets[n]) & 0xFF];
      const bool ends_block = coefficient > 0 && symbol % 16 == 0 && symbol != 0xF0;
      const int next = ends_block ? 64 : coefficient + 1 + (coefficient > 0 ? symbol / 16 : 0);
      const bool is_fault = bits >= table.limits[n] || next > 64 || (coefficient == 0 && symbol > 11);
      tally.faults += is_fault && at.bit + 8 <= end ? 1 : 0;  // what fills the last byte is no code
      at = {at.bit + n + 1 + symbol % 16, 64 * block + lesser(next, 64)};
      if (at.step < 64 * (own.luma_blocks + 2)) continue;
      at.step = 0;
      tally.units += at.bit <= end ? 1 : 0;
      tally.early_units += at.bit + 8 <= end ? 1 : 0;
    }
    result = tally;
    return at;
  }

  FOVEAL_FUNCTION void walk_intervals(const Team<>& team, Shared& shared) const {
    const ScanLayout& own = shared.layout;
    team.each_thread([&](int thread) {
      for (int i = thread; i < intervals; i += team_threads) {
        Tally tally;
        walk(own, {i == 0 ? 0 : 8 * ends[i - 1], 0}, 8 * ends[i], 8 * ends[i], tally);
        if (!tally.fits(lesser(own.restart_units, own.units - i * own.restart_units))) *is_whole = 0;
      }
    });
  }

  FOVEAL_FUNCTION void walk_pieces(const Team<>& team, Shared& shared) const {
    const int end = 8 * ends[0];
    const int piece = greater(divide_up(end, team_threads), 4096);
    team.each_thread([&](int thread) {
      shared.starts[thread] = {lesser(thread * piece, end), 0};
      shared.is_stale[thread] = true;
    });
    for (int round = 0;; round ^= 1) {
      team.each_thread([&](int thread) {
        if (thread == 0) shared.has_changed[round] = 0;
        if (!shared.is_stale[thread]) return;
        shared.ends[thread] = walk(shared.layout, shared.starts[thread], lesser((thread + 1) * piece, end),
                                   end, shared.tallies[thread]);
      });
      team.barrier();
      team.each_thread([&](int thread) {
        Place& start = shared.starts[thread];
        const Place wanted = thread == 0 || thread * piece >= end ? start : shared.ends[thread - 1];
        shared.is_stale[thread] = wanted.bit != start.bit || wanted.step != start.step;
        start = wanted;
        if (shared.is_stale[thread]) Kokkos::atomic_fetch_add(&shared.has_changed[round], 1);
      });
      team.barrier();
      if (shared.has_changed[round] == 0) break;
    }
    team.each_thread([&](int thread) {
      if (thread > 0) return;
      Tally all;
      for (const Tally& part : shared.tallies)
        all = {all.units + part.units, all.early_units + part.early_units, all.faults + part.faults};
      if (!all.fits(shared.layout.units)) *is_whole = 0;
    });
  }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int /*tile*/) const {
    Shared& shared = *team.scratch<Shared>();
    team.each_thread([&](int thread) {
      for (int i = thread; i < static_cast<int>(sizeof(ScanLayout) / sizeof(int)); i += team_threads)
        memcpy(team.scratch<int>() + i, reinterpret_cast<const int*>(layout) + i, sizeof(int));
      if (thread == 0) *is_whole = 1;
    });
    team.barrier();
    intervals > 1 ? walk_intervals(team, shared) : walk_pieces(team, shared);
  }
};

}  // namespace

std::vector<bool> check_scans(std::span<const Scan> scans, Context& context) {
  const GpuTurn turn(context);
  const Index bytes = std::ssize(scans) * Index{sizeof(int)};
  const Buffer verdicts = context.allocate(bytes);
  std::vector<CheckScan> jobs;
  jobs.reserve(scans.size());
  for (const Scan& scan : scans) {
    jobs.push_back({scan.layout, reinterpret_cast<const std::uint32_t*>(scan.bytes), scan.ends,
                    scan.intervals, static_cast<int*>(verdicts.get()) + jobs.size()});
  }
  for_each_gpu_team<team_threads, 1, CheckScan>(context, {"foveal::check_jpeg", "one team a file"}, jobs,
                                                sizeof(Shared));
  const GpuPause pause;
  std::vector<int> on_host(scans.size());
  context.copy(on_host.data(), Memory::host, verdicts.get(), Memory::device, bytes);
  context.wait();
  return {on_host.begin(), on_host.end()};
}

}  // namespace foveal
