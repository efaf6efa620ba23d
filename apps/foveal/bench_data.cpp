#include "apps/foveal/bench_data.hpp"

#include <cstring>
#include <numbers>

#include "core/dispatcher.hpp"
#include "core/error.hpp"

namespace foveal::command {
namespace {

constexpr Index table_size = 1 << 16;

// SplitMix64's output function: any place of the stream can be had without those before it.
std::uint64_t random_bits(std::uint64_t seed, std::uint64_t place) {
  std::uint64_t bits = ((seed << 48) + place + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

// In (0, 1].
double uniform(std::uint64_t seed, std::uint64_t place) {
  return static_cast<double>((random_bits(seed, place) >> 11) + 1) * 0x1p-53;
}

template <class T>
T table_entry(Index i) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(sizeof(T) <= 2 ? i : 1 + i % 1024);
  } else {
    return narrow<T>(std::sqrt(-2 * std::log(uniform(0, 2 * i))) *
                     std::cos(2 * std::numbers::pi * uniform(0, 2 * i + 1)));
  }
}

// Picking from a table of draws fills gigabytes in a moment.
template <class T>
void fill(const Context& context, const Batch& batch, std::uint64_t seed) {
  constexpr Index piece = 1 << 16;
  std::vector<T> table(table_size);
  for (Index i = 0; i < table_size; ++i) table[i] = table_entry<T>(i);
  Index place = 0;
  for (const Sample& sample : batch) {
    T* const values = sample.tensor.as<T>();
    const Index size = sample.tensor.size();
    context.run_tasks({"foveal::random", "bench input"}, divide_up(size, piece), [&](Index task) {
      const Index end = std::min(size, (task + 1) * piece);
      std::uint64_t bits = 0;
      for (Index i = task * piece; i < end; ++i) {
        bits = i % 4 == 0 ? random_bits(seed, place + i) : bits >> 16;
        values[i] = table[bits % table_size];
      }
    });
    place += size;
  }
}

// Integers must be equal. Floats may differ by one step of their dtype, and by what 16 roundings do to values
// of the usual size: sums are taken in another order, and each backend has its own exp.
template <class T>
Index find_mismatch(const T* actual, const T* expected, Index size) {
  if constexpr (std::is_integral_v<T>) {
    return std::mismatch(actual, actual + size, expected).first - actual;
  } else {
    constexpr double arithmetic = 16 * std::numeric_limits<RealOf<T>>::epsilon();
    constexpr double storage = std::is_same_v<T, Half> ? 0x1p-10 : std::is_same_v<T, BFloat16> ? 0x1p-7 : 0;
    double sum = 0;
    for (Index i = 0; i < size; ++i) {
      const double magnitude = std::abs(widen<double>(expected[i]));
      sum += std::isfinite(magnitude) ? magnitude : 0;
    }
    const double absolute = arithmetic * std::max(1.0, sum / static_cast<double>(size));
    for (Index i = 0; i < size; ++i) {
      const auto a = widen<double>(actual[i]);
      const auto b = widen<double>(expected[i]);
      const bool close =
          std::isfinite(b) && std::abs(a - b) <= absolute + (storage + arithmetic) * std::abs(b);
      if (!close && a != b && !(std::isnan(a) && std::isnan(b))) return i;
    }
    return size;
  }
}

}  // namespace

Batch split_samples(const Tensor& tensor, bool ragged) {
  constexpr Index most_samples = 1'000'000;
  const Layout& layout = tensor.layout;
  if (!layout.has('N') || (ragged && !layout.has('H') && !layout.has('W'))) {
    throw UsageError("--ragged needs a --layout with N, and H or W");
  }
  if (tensor.extent('N') < 1 || tensor.extent('N') > most_samples) {
    throw UsageError("the N axis must give 1 to {} samples", most_samples);
  }
  std::string letters(layout.letters());
  std::erase(letters, 'N');
  Batch batch;
  for (Index sample = 0; sample < tensor.extent('N'); ++sample) {
    Dims shape;
    for (const char letter : letters) {
      const Index length = tensor.extent(letter);
      const double change = uniform(letter, sample) / 2 - 0.25;
      const bool varies = ragged && (letter == 'H' || letter == 'W');
      shape.push_back(length + (varies ? static_cast<Index>(change * static_cast<double>(length)) : 0));
    }
    batch.push_back({Tensor::describe(tensor.dtype, shape, Layout(letters))});
  }
  return batch;
}

Batch random_like(Batch batch, std::uint64_t seed) {
  Context& host = choose_context({}, Memory::host);
  allocate_samples(host, Memory::host, batch);
  with_type(batch[0].tensor.dtype, [&]<class T>(T) { fill<T>(host, batch, seed); });
  return batch;
}

std::string first_mismatch(const Tensor& actual, const Tensor& expected) {
  if (actual.size() == 0 || std::memcmp(actual.data, expected.data, actual.bytes()) == 0) return "";
  return with_type(actual.dtype, [&]<class T>(T) {
    const Index at = find_mismatch(actual.as<T>(), expected.as<T>(), actual.size());
    if (at == actual.size()) return std::string();
    return fmt::format("element {} of {} is {}, not {}", at, to_string(actual),
                       widen<double>(actual.as<T>()[at]), widen<double>(expected.as<T>()[at]));
  });
}

}  // namespace foveal::command
