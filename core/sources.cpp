#include "core/sources.hpp"

#include <algorithm>
#include <cstring>

#include "core/error.hpp"

namespace foveal {

Sources::Sources(std::initializer_list<Source> sources) {
  for (const Source& source : sources) add(source);
}

void Sources::add(const Source& source) {
  constexpr std::size_t block_bytes = 1 << 16;
  constexpr std::size_t most_sources = (std::size_t{1} << 26) - 1;
  if (size() == most_sources) throw UsageError("a job has at most {} inputs; split it", most_sources);

  std::string_view head = source.file.native();
  const bool name_follows = head.ends_with(source.name);
  if (name_follows) head.remove_suffix(source.name.size());
  if (heads_.empty() || heads_.back() != head) heads_.emplace_back(head);

  if (blocks_.empty() || blocks_.back().size() + source.name.size() + sizeof(Source::Member) >= block_bytes)
    blocks_.emplace_back().reserve(block_bytes);
  std::string& block = blocks_.back();
  entries_.push_back(
      {blocks_.size() - 1, block.size(), heads_.size() - 1, name_follows, source.member.has_value()});
  block.append(source.name).push_back('\0');
  if (source.member) block.append(reinterpret_cast<const char*>(&*source.member), sizeof(Source::Member));
}

Source Sources::operator[](std::size_t place) const {
  const Entry entry = entries_[place];
  Source source{{}, text_of(entry)};
  source.file = entry.name_follows_head ? heads_[entry.head] + source.name : heads_[entry.head];
  if (entry.is_member)
    std::memcpy(&source.member.emplace(), text_of(entry) + source.name.size() + 1, sizeof(Source::Member));
  return source;
}

std::string_view Sources::name(std::size_t place) const { return text_of(entries_[place]); }

void Sources::sort() {
  std::sort(entries_.begin(), entries_.end(), [&](Entry a, Entry b) {
    const int order = std::strcmp(text_of(a), text_of(b));
    return order != 0 ? order < 0 : (a.block != b.block ? a.block < b.block : a.offset < b.offset);
  });
}

std::optional<std::size_t> Sources::find(std::string_view name) const {
  const auto found = std::partition_point(entries_.begin(), entries_.end(),
                                          [&](Entry entry) { return text_of(entry) < name; });
  if (found == entries_.end() || text_of(*found) != name) return {};
  return found - entries_.begin();
}

void Sources::remove_if(const std::function<bool(std::size_t)>& is_unwanted) {
  std::size_t kept = 0;
  for (std::size_t place = 0; place < size(); ++place) {
    if (!is_unwanted(place)) entries_[kept++] = entries_[place];
  }
  entries_.resize(kept);
}

TextHashes::TextHashes(FunctionRef<FunctionRef<std::string_view>> add_all) {
  add_all([&](std::string_view text) { hashes_.push_back(std::hash<std::string_view>()(text)); });
  std::sort(hashes_.begin(), hashes_.end());
}

bool TextHashes::has_repeats() const {
  return std::adjacent_find(hashes_.begin(), hashes_.end()) != hashes_.end();
}

std::size_t TextHashes::count(std::string_view text) const {
  const auto [first, end] =
      std::equal_range(hashes_.begin(), hashes_.end(), std::hash<std::string_view>()(text));
  return end - first;
}

}  // namespace foveal
