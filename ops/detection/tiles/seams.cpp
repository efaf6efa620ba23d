#include "ops/detection/tiles/seams.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

namespace foveal {
namespace {

using Box = std::array<Interval, 2>;

// Tiles further apart overlap only where those between them do so almost wholly, and these pass a match on.
constexpr Index furthest_neighbour = 8;

// By so many margins a box may stop short of its tile's edge and still be cut, if other tiles' boxes go on.
constexpr double margins_short = 4;

Interval common(const Interval& a, const Interval& b) {
  return {std::max(a.low, b.low), std::min(a.high, b.high)};
}
double common_length(const Interval& a, const Interval& b) { return std::max(common(a, b).length(), 0.0); }
double area(const Box& box) { return box[0].length() * box[1].length(); }

// It reorders `values`, of which there is at least one.
double median(std::vector<double>& values) {
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

// The sides of a box that reach an edge of its tile beyond which the image goes on.
struct Cuts {
  std::array<bool, 2> low{};
  std::array<bool, 2> high{};

  bool any() const { return low[0] || low[1] || high[0] || high[1]; }
};

// Two sightings of different tiles that meet.
struct Pair {
  Index first;
  Index second;
  double urgency;  // above 0 where they match
};

struct Object {
  std::vector<Index> members;  // in the order of their tiles, no two of one; none once joined to another
  Sighting merged{};
  bool is_fragment = false;      // it ends at a cut, beyond which no tile has found it
  std::vector<Index> deniers{};  // tiles that show all of it, and take it for a part of another
  bool is_dropped = false;
};

class Seams {
 public:
  Seams(std::vector<Sighting> sightings, const TileGrid& grid, const SeamRule& rule)
      : sightings_(std::move(sightings)),
        grid_(grid),
        rule_(rule),
        margin_{rule.margin * static_cast<double>(grid.y.size),
                rule.margin * static_cast<double>(grid.x.size)},
        homes_(sightings_.size()) {
    cuts_.reserve(sightings_.size());
    for (Sighting& sighting : sightings_) {
      sighting.row = std::ssize(cuts_);
      cuts_.push_back(cut_to_tile(sighting));
    }
  }

  std::vector<Sighting> objects() {
    for (Index first = 0; first < std::ssize(sightings_); first = sightings_of(sightings_[first].tile).second)
      compare_with_neighbours(sightings_[first].tile);
    join_matches();
    for (Object& object : objects_) {
      if (!object.members.empty()) settle(object);
    }
    for (const Pair& pair : pairs_) {
      drop_if_part(pair.first, pair.second);
      drop_if_part(pair.second, pair.first);
    }
    std::vector<Sighting> found;
    for (const Object& object : objects_) {
      if (!object.members.empty() && !object.is_dropped) found.push_back(object.merged);
    }
    std::ranges::sort(found, {}, [](const Sighting& each) { return std::pair(-each.score, each.row); });
    return found;
  }

 private:
  Box view_of(Index tile) const {
    const auto [y, x, height, width] = grid_.window(tile);
    const auto interval = [](Index low, Index length) {
      return Interval{static_cast<double>(low), static_cast<double>(low + length)};
    };
    return {interval(y, height), interval(x, width)};
  }

  std::pair<Index, Index> sightings_of(Index tile) const {
    const auto found = std::ranges::equal_range(sightings_, tile, {}, &Sighting::tile);
    return {found.begin() - sightings_.begin(), found.end() - sightings_.begin()};
  }

  // What a model puts beyond an inner edge is a guess, where the next tile can see.
  Cuts cut_to_tile(Sighting& sighting) const {
    const Box view = view_of(sighting.tile);
    Cuts cuts;
    for (const int axis : {0, 1}) {
      auto& [low, high] = sighting.box[axis];
      const auto length = static_cast<double>((axis == 0 ? grid_.y : grid_.x).length);
      cuts.low[axis] = view[axis].low > 0 && low <= view[axis].low + margin_[axis];
      cuts.high[axis] = view[axis].high < length && high >= view[axis].high - margin_[axis];
      if (cuts.low[axis]) low = std::min(std::max(low, view[axis].low), high);
      if (cuts.high[axis]) high = std::max(std::min(high, view[axis].high), low);
    }
    return cuts;
  }

  void compare_with_neighbours(Index tile) {
    const Index columns = grid_.x.count();
    const Index row = tile / columns;
    const Index column = tile % columns;
    for (Index y = row; y < std::min(grid_.y.count(), row + furthest_neighbour + 1); ++y) {
      if (grid_.y.start(y) > grid_.y.end(row)) return;
      for (Index x = y == row ? column + 1 : std::max<Index>(0, column - furthest_neighbour);
           x < std::min(columns, column + furthest_neighbour + 1); ++x) {
        if (std::abs(grid_.x.start(x) - grid_.x.start(column)) <= grid_.x.size)
          compare_tiles(tile, y * columns + x);
      }
    }
  }

  // Sweeps along the seam, so that only boxes near each other meet.
  void compare_tiles(Index first, Index second) {
    const std::array views{view_of(first), view_of(second)};
    const Box shared{common(views[0][0], views[1][0]), common(views[0][1], views[1][1])};
    const auto is_near = [&](const Box& box, int axis) {  // false for NaN
      return box[axis].high >= shared[axis].low - margin_[axis] &&
             box[axis].low <= shared[axis].high + margin_[axis];
    };
    near_.clear();
    for (const Index tile : {first, second}) {
      for (auto [i, end] = sightings_of(tile); i < end; ++i) {
        if (is_near(sightings_[i].box, 0) && is_near(sightings_[i].box, 1)) near_.push_back(i);
      }
    }
    const int axis = shared[0].length() >= shared[1].length() ? 0 : 1;
    const auto along = [&](Index i) { return sightings_[i].box[axis]; };
    std::ranges::sort(near_, {}, [&](Index i) { return along(i).low; });
    for (auto a = near_.begin(); a != near_.end(); ++a) {
      for (auto b = a + 1; b != near_.end() && along(*b).low <= along(*a).high + 2 * margin_[axis]; ++b) {
        if (sightings_[*a].tile != sightings_[*b].tile)
          compare(std::min(*a, *b), std::max(*a, *b), views, shared);
      }
    }
  }

  // Whether both fill the stretch that their tiles share along an axis, and are cut at its far end. `before`
  // is from the tile that starts first.
  bool cross_seam(Index before, Index after, int axis, const Interval& shared) const {
    return cuts_[before].high[axis] && sightings_[before].box[axis].low <= shared.low + margin_[axis] &&
           cuts_[after].low[axis] && sightings_[after].box[axis].high >= shared.high - margin_[axis];
  }

  // The IoU of the two within `window`. An axis along which both fill what their tiles share is left out,
  // since that may have no width.
  double agreement(Index a, Index b, const std::array<Box, 2>& views, const Box& shared,
                   const Box& window) const {
    double area_a = 1;
    double area_b = 1;
    double both = 1;
    for (const int axis : {0, 1}) {
      const double ahead = views[1][axis].low - views[0][axis].low;
      if (ahead > 0 && cross_seam(a, b, axis, shared[axis])) continue;
      if (ahead < 0 && cross_seam(b, a, axis, shared[axis])) continue;
      area_a *= common_length(sightings_[a].box[axis], window[axis]);
      area_b *= common_length(sightings_[b].box[axis], window[axis]);
      both *= common_length(common(sightings_[a].box[axis], sightings_[b].box[axis]), window[axis]);
    }
    return both > 0 ? both / (area_a + area_b - both) : 0;
  }

  bool is_same_class(Index a, Index b) const {
    return rule_.class_agnostic || sightings_[a].label == sightings_[b].label;
  }

  // What both tiles show, and of what one box has beyond that, the more the further the other stops short of
  // its tile's edge: the less likely is it that it was cut there.
  Box widened(const Box& shared, const Box& a, const Box& b) const {
    Box window = shared;
    const Box first = within_image(a);
    const Box second = within_image(b);
    for (const int axis : {0, 1}) {
      const double margin = margin_[axis];
      const auto share = [&](double gap) {
        return gap <= margin ? 0 : std::min((gap - margin) / ((margins_short - 1) * margin), 1.0);
      };
      const auto [low, high] = shared[axis];
      const Interval inner = common(first[axis], second[axis]);
      window[axis].low -= share(inner.low - low) * (low - std::min({low, first[axis].low, second[axis].low}));
      window[axis].high +=
          share(high - inner.high) * (std::max({high, first[axis].high, second[axis].high}) - high);
    }
    return window;
  }

  void compare(Index a, Index b, const std::array<Box, 2>& views, const Box& shared) {
    const double iou = agreement(a, b, views, shared, shared);
    if (iou <= (is_same_class(a, b) ? 0 : rule_.iou_threshold)) return;
    Pair& pair = pairs_.emplace_back(Pair{a, b, 0});
    if (iou <= rule_.iou_threshold || !is_same_class(a, b)) return;
    const double score = std::min(sightings_[a].score, sightings_[b].score);
    pair.urgency = std::clamp(score, 1e-6, 1e6) *  // a score may be a logit
                   agreement(a, b, views, shared, widened(shared, sightings_[a].box, sightings_[b].box));
  }

  // Whether a tile shows all of `box` that is in the image, but for the margin.
  bool lies_within(const Box& box, const Box& view, int axis) const {
    const Interval seen = within_image(box)[axis];
    return seen.low >= view[axis].low - margin_[axis] && seen.high <= view[axis].high + margin_[axis];
  }

  bool lies_within(const Box& box, const Box& view) const {
    return lies_within(box, view, 0) && lies_within(box, view, 1);
  }

  bool is_seen_by(const Object& object, Index tile) const {
    return std::ranges::binary_search(object.members, tile, {}, [&](Index i) { return sightings_[i].tile; });
  }

  // The surest matches come first. Two sightings of one tile are two objects, as that tile's NMS has decided,
  // so a crowd does not melt into one.
  void join_matches() {
    std::iota(homes_.begin(), homes_.end(), 0);
    objects_.reserve(homes_.size());
    for (const Index i : homes_) objects_.push_back({{i}});
    std::ranges::sort(pairs_, {},
                      [](const Pair& pair) { return std::tuple(-pair.urgency, pair.first, pair.second); });
    for (const Pair& pair : pairs_) {
      if (pair.urgency == 0) break;
      Index into = homes_[pair.first];
      Index from = homes_[pair.second];
      if (objects_[into].members.size() < objects_[from].members.size()) std::swap(into, from);
      const auto shares_a_tile = [&](Index i) { return is_seen_by(objects_[into], sightings_[i].tile); };
      if (std::ranges::any_of(objects_[from].members, shares_a_tile)) continue;
      std::vector<Index>& members = objects_[into].members;
      for (const Index i : std::exchange(objects_[from].members, {})) {
        homes_[i] = into;
        members.insert(std::ranges::lower_bound(members, i), i);
      }
    }
  }

  // The sides at which a sighting may be cut, if its object fills `all`.
  Cuts likely_cuts(Index sighting, const Box& all) const {
    const Box& box = sightings_[sighting].box;
    const Box view = view_of(sightings_[sighting].tile);
    const Box image = within_image(all);
    Cuts cuts = cuts_[sighting];
    for (const int axis : {0, 1}) {
      const double near = margins_short * margin_[axis];
      if (image[axis].low < view[axis].low && box[axis].low < view[axis].low + near) cuts.low[axis] = true;
      if (image[axis].high > view[axis].high && box[axis].high > view[axis].high - near)
        cuts.high[axis] = true;
    }
    return cuts;
  }

  // How far an object reaches. Where a tile shows one of its ends in its full breadth, that tile decides, so
  // that one stray piece does not stretch it. Otherwise it reaches as far as any piece.
  Box extent_of(Object& object) const {
    const auto outermost = [&](const auto& rank) {
      std::array<std::array<Index, 2>, 2> ends{};
      for (const int axis : {0, 1}) {
        ends[axis] = {std::ranges::max(object.members, {}, [&](Index i) { return rank(i, axis, false); }),
                      std::ranges::max(object.members, {}, [&](Index i) { return rank(i, axis, true); })};
      }
      return ends;
    };
    const auto box_of = [&](const auto& ends) {
      return Box{Interval{sightings_[ends[0][0]].box[0].low, sightings_[ends[0][1]].box[0].high},
                 Interval{sightings_[ends[1][0]].box[1].low, sightings_[ends[1][1]].box[1].high}};
    };
    const auto reach = [&](Index i, int axis, bool is_high) {
      return is_high ? sightings_[i].box[axis].high : -sightings_[i].box[axis].low;
    };
    auto ends = outermost(reach);
    const Box all = box_of(ends);
    const auto seen_ends = outermost([&](Index i, int axis, bool is_high) {
      const Cuts cuts = likely_cuts(i, all);
      const int across = 1 - axis;
      const bool shows_end = !(is_high ? cuts.high : cuts.low)[axis] && !cuts.low[across] &&
                             !cuts.high[across] && lies_within(all, view_of(sightings_[i].tile), across);
      return std::pair(shows_end, reach(i, axis, is_high));
    });
    for (const int axis : {0, 1}) {
      if (box_of(seen_ends)[axis].length() > 0) ends[axis] = seen_ends[axis];
      if (cuts_[ends[axis][0]].low[axis] || cuts_[ends[axis][1]].high[axis]) object.is_fragment = true;
    }
    return box_of(ends);
  }

  // The medians of the sightings of the whole object, since the best of many overrates a doubtful one.
  // Without any, its pieces together.
  void settle(Object& object) {
    const Box all = extent_of(object);
    voters_.clear();
    std::ranges::copy_if(object.members, std::back_inserter(voters_),
                         [&](Index i) { return !likely_cuts(i, all).any(); });
    Sighting& merged = object.merged;
    merged = sightings_[std::ranges::max(voters_.empty() ? object.members : voters_, {},
                                         [&](Index i) { return sightings_[i].score; })];
    if (voters_.empty()) {
      merged.box = all;
      return;
    }
    object.is_fragment = false;
    std::erase_if(voters_, [&](Index i) { return sightings_[i].label != merged.label; });
    const auto vote = [&](const auto& value_of) {
      votes_.clear();
      for (const Index i : voters_) votes_.push_back(value_of(sightings_[i]));
      return median(votes_);
    };
    merged.score = static_cast<float>(vote([](const Sighting& each) { return each.score; }));
    for (const int axis : {0, 1}) {
      merged.box[axis] = {vote([&](const Sighting& each) { return each.box[axis].low; }),
                          vote([&](const Sighting& each) { return each.box[axis].high; })};
    }
  }

  // Weighs whether the object of `sighting` is only a part of that of `other`, which is from another tile.
  // Only a lesser object is dropped, so that two cannot drop each other.
  void drop_if_part(Index sighting, Index other) {
    Object& object = objects_[homes_[sighting]];
    const Object& cover = objects_[homes_[other]];
    const auto rank = [](const Object& each) {
      return std::pair(!each.is_fragment, each.is_fragment ? area(each.merged.box) : each.merged.score);
    };
    if (!(rank(object) < rank(cover))) return;
    const Box& box = object.merged.box;
    const double covered =
        common_length(box[0], cover.merged.box[0]) * common_length(box[1], cover.merged.box[1]);
    if (covered <= rule_.iou_threshold * area(box)) return;
    const Index tile = sightings_[other].tile;
    const bool denies = !is_seen_by(object, tile) && lies_within(box, view_of(tile));
    const bool is_alike = is_same_class(sighting, other);
    if (object.is_fragment) {
      if (denies || (is_alike && cover.merged.score >= object.merged.score)) object.is_dropped = true;
    } else if (denies && is_alike && !std::ranges::contains(object.deniers, tile)) {
      // A tile that cuts the other may have boxed this very object, and been taken to mean the other.
      if (!lies_within(cover.merged.box, view_of(tile))) return;
      object.deniers.push_back(tile);
      const auto is_uncut = [&](Index i) { return !cuts_[i].any(); };
      if (std::ssize(object.deniers) >= std::ranges::count_if(object.members, is_uncut))
        object.is_dropped = true;
    }
  }

  Box within_image(const Box& box) const {
    return {common(box[0], {0, static_cast<double>(grid_.y.length)}),
            common(box[1], {0, static_cast<double>(grid_.x.length)})};
  }

  std::vector<Sighting> sightings_;
  TileGrid grid_;
  SeamRule rule_;
  std::array<double, 2> margin_;
  std::vector<Cuts> cuts_;
  std::vector<Index> homes_;  // each sighting's object
  std::vector<Object> objects_;
  std::vector<Pair> pairs_;
  std::vector<Index> near_;
  std::vector<Index> voters_;
  std::vector<double> votes_;
};

}  // namespace

std::vector<Sighting> merge_across_seams(std::vector<Sighting> sightings, const TileGrid& grid,
                                         const SeamRule& rule) {
  return Seams(std::move(sightings), grid, rule).objects();
}

}  // namespace foveal
