// A job's inputs, in little more memory than the letters of their names.
#pragma once

#include <deque>
#include <functional>
#include <initializer_list>

#include "core/batch.hpp"

namespace foveal {

class Sources {
 public:
  Sources() = default;
  Sources(std::initializer_list<Source> sources);

  void add(const Source& source);

  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  Source operator[](std::size_t place) const;
  std::string_view name(std::size_t place) const;

  /// By name; those of one name stay in the order in which they were added.
  void sort();

  /// Among sorted sources.
  std::optional<std::size_t> find(std::string_view name) const;

  /// `is_unwanted` is called for each place in order, and may look at that source and at later ones.
  void remove_if(const std::function<bool(std::size_t)>& is_unwanted);

  struct Iterator {
    const Sources* sources;
    std::size_t place;
    Source operator*() const { return (*sources)[place]; }
    void operator++() { ++place; }
    bool operator==(const Iterator&) const = default;
  };
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

  /// What the user should be told of the search for them; usually nothing.
  std::string notice;

 private:
  // A file's path is a head, which neighbours share, and mostly its name after that.
  struct Entry {
    std::uint64_t block : 20;
    std::uint64_t offset : 16;
    std::uint64_t head : 26;
    std::uint64_t name_follows_head : 1;
    std::uint64_t is_member : 1;
  };

  const char* text_of(Entry entry) const { return &blocks_[entry.block][entry.offset]; }

  // Deques, because a vector that grows needs three times its size for a moment.
  std::deque<Entry> entries_;
  std::deque<std::string> heads_;
  std::vector<std::string> blocks_;  // each name with a NUL, and then its Source::Member
};

/// Tells cheaply which texts of very many may be equal, so that only those need be kept and compared.
class TextHashes {
 public:
  /// `add_all` calls its argument with each text.
  explicit TextHashes(FunctionRef<FunctionRef<std::string_view>> add_all);

  bool empty() const { return hashes_.empty(); }
  bool has_repeats() const;

  /// At least how often `text` was added.
  std::size_t count(std::string_view text) const;

 private:
  std::deque<std::size_t> hashes_;
};

}  // namespace foveal
