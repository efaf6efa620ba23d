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
  double agreement;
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

  // The IoU of the two within the part of the image that both tiles show. An axis along which both fill that
  // part is left out, since it may have no width.
  double agreement(Index a, Index b, const std::array<Box, 2>& views, const Box& shared) const {
    double area_a = 1;
    double area_b = 1;
    double both = 1;
    for (const int axis : {0, 1}) {
      const double ahead = views[1][axis].low - views[0][axis].low;
      if (ahead > 0 && cross_seam(a, b, axis, shared[axis])) continue;
      if (ahead < 0 && cross_seam(b, a, axis, shared[axis])) continue;
      area_a *= common_length(sightings_[a].box[axis], shared[axis]);
      area_b *= common_length(sightings_[b].box[axis], shared[axis]);
      both *= common_length(common(sightings_[a].box[axis], sightings_[b].box[axis]), shared[axis]);
    }
    return both > 0 ? both / (area_a + area_b - both) : 0;
  }

  bool is_same_class(Index a, Index b) const {
    return rule_.class_agnostic || sightings_[a].label == sightings_[b].label;
  }

  void compare(Index a, Index b, const std::array<Box, 2>& views, const Box& shared) {
    const double iou = agreement(a, b, views, shared);
    if (iou > (is_same_class(a, b) ? 0 : rule_.iou_threshold)) pairs_.push_back({a, b, iou});
  }

  // Whether a tile shows all of `box` that is in the image, but for the margin.
  bool lies_within(const Box& box, const Box& view) const {
    const Box seen = within_image(box);
    return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
      return seen[axis].low >= view[axis].low - margin_[axis] &&
             seen[axis].high <= view[axis].high + margin_[axis];
    });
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
    std::ranges::sort(pairs_, {}, [&](const Pair& pair) {
      const double score = std::min(sightings_[pair.first].score, sightings_[pair.second].score);
      const double weight = std::clamp(score, 1e-6, 1e6);  // a score may be a logit
      return std::tuple(-pair.agreement * weight, pair.first, pair.second);
    });
    for (const Pair& pair : pairs_) {
      if (pair.agreement <= rule_.iou_threshold || !is_same_class(pair.first, pair.second)) continue;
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

  // `all` holds every sighting of its object.
  bool is_whole(Index sighting, const Box& all) const {
    const Box& box = sightings_[sighting].box;
    const Box view = view_of(sightings_[sighting].tile);
    const Box image = within_image(all);
    const auto stops_short = [&](int axis) {
      const double near = margins_short * margin_[axis];
      return (image[axis].low < view[axis].low && box[axis].low < view[axis].low + near) ||
             (image[axis].high > view[axis].high && box[axis].high > view[axis].high - near);
    };
    return !cuts_[sighting].any() && !stops_short(0) && !stops_short(1);
  }

  // The best sighting of the whole object, or else all its pieces together.
  void settle(Object& object) const {
    const std::vector<Index>& members = object.members;
    Box all{};
    for (const int axis : {0, 1}) {
      const Index first = std::ranges::min(members, {}, [&](Index i) { return sightings_[i].box[axis].low; });
      const Index last = std::ranges::max(members, {}, [&](Index i) { return sightings_[i].box[axis].high; });
      all[axis] = {sightings_[first].box[axis].low, sightings_[last].box[axis].high};
      object.is_fragment = object.is_fragment || cuts_[first].low[axis] || cuts_[last].high[axis];
    }
    const Index best = std::ranges::max(
        members, {}, [&](Index i) { return std::pair(is_whole(i, all), sightings_[i].score); });
    object.merged = sightings_[best];
    if (is_whole(best, all)) {
      object.is_fragment = false;
    } else {
      object.merged.box = all;
    }
    for (const Index i : members) {
      if (sightings_[i].label != object.merged.label) continue;
      object.merged.score = std::max(object.merged.score, sightings_[i].score);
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
    } else if (denies && is_alike && std::ranges::count(object.deniers, tile) == 0) {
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
};

}  // namespace

std::vector<Sighting> merge_across_seams(std::vector<Sighting> sightings, const TileGrid& grid,
                                         const SeamRule& rule) {
  return Seams(std::move(sightings), grid, rule).objects();
}

}  // namespace foveal
