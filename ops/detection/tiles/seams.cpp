#include "ops/detection/tiles/seams.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace foveal {
namespace {

using Box = std::array<Interval, 2>;

// Tiles further apart overlap only where those between them do so almost wholly, and these pass a match on.
constexpr Index furthest_neighbour = 8;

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

struct Match {
  double agreement;
  Index first;
  Index second;
};

class Seams {
 public:
  Seams(std::vector<Sighting> sightings, const TileGrid& grid, const SeamRule& rule)
      : sightings_(std::move(sightings)),
        grid_(grid),
        rule_(rule),
        margin_{rule.margin * static_cast<double>(grid.y.size),
                rule.margin * static_cast<double>(grid.x.size)},
        is_explained_(sightings_.size()) {
    cuts_.reserve(sightings_.size());
    for (Sighting& sighting : sightings_) cuts_.push_back(cut_to_tile(sighting));
  }

  std::vector<Sighting> objects() {
    for (Index first = 0; first < std::ssize(sightings_); first = sightings_of(sightings_[first].tile).second)
      compare_with_neighbours(sightings_[first].tile);
    std::vector<Sighting> objects;
    for (const std::vector<Index>& members : clusters()) {
      if (std::ranges::all_of(members, [&](Index i) { return is_explained_[i]; })) continue;
      objects.push_back(object_of(members));
    }
    std::ranges::stable_sort(objects, std::greater(), &Sighting::score);
    return objects;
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

  // The IoU of the two within the part of the image that both tiles show. An axis along which both are cut by
  // the seam is left out, since both fill that part there, even if it has no width.
  double agreement(Index a, Index b, const std::array<Box, 2>& views, const Box& shared) const {
    double area_a = 1;
    double area_b = 1;
    double both = 1;
    for (const int axis : {0, 1}) {
      const double ahead = views[1][axis].low - views[0][axis].low;
      if (ahead > 0 && cuts_[a].high[axis] && cuts_[b].low[axis]) continue;
      if (ahead < 0 && cuts_[a].low[axis] && cuts_[b].high[axis]) continue;
      area_a *= common_length(sightings_[a].box[axis], shared[axis]);
      area_b *= common_length(sightings_[b].box[axis], shared[axis]);
      both *= common_length(common(sightings_[a].box[axis], sightings_[b].box[axis]), shared[axis]);
    }
    return both > 0 ? both / (area_a + area_b - both) : 0;
  }

  void compare(Index a, Index b, const std::array<Box, 2>& views, const Box& shared) {
    const bool is_same_class = rule_.class_agnostic || sightings_[a].label == sightings_[b].label;
    const double iou = agreement(a, b, views, shared);
    const bool agree = iou > rule_.iou_threshold;
    if (agree && is_same_class) matches_.push_back({iou, a, b});
    const auto explain = [&](Index piece, Index other, const Box& view) {
      const Box& box = sightings_[piece].box;
      const Box& cover = sightings_[other].box;
      if (!cuts_[piece].any() || !lies_within(box, view)) return;
      if (cuts_[other].any() && area(cover) <= area(box)) return;  // so that two cannot drop each other
      const double covered = common_length(box[0], cover[0]) * common_length(box[1], cover[1]);
      if (agree || (is_same_class && covered > rule_.iou_threshold * area(box))) is_explained_[piece] = true;
    };
    explain(a, b, views[1]);
    explain(b, a, views[0]);
  }

  // Whether a tile shows all of `box` that is in the image, but for the margin.
  bool lies_within(const Box& box, const Box& view) const {
    return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
      const Interval seen =
          common(box[axis], {0, static_cast<double>((axis == 0 ? grid_.y : grid_.x).length)});
      return seen.low >= view[axis].low - margin_[axis] && seen.high <= view[axis].high + margin_[axis];
    });
  }

  // The best matches come first. Two sightings of one tile are two objects, as that tile's NMS has decided,
  // so a crowd does not melt into one. Members are in the order of their tiles.
  std::vector<std::vector<Index>> clusters() {
    std::ranges::sort(matches_, {},
                      [](const Match& m) { return std::tuple(-m.agreement, m.first, m.second); });
    std::vector<Index> homes(sightings_.size());
    std::iota(homes.begin(), homes.end(), 0);
    std::vector<std::vector<Index>> members(sightings_.size());
    for (const Index i : homes) members[i] = {i};
    const auto tile = [&](Index i) { return sightings_[i].tile; };
    for (const Match& match : matches_) {
      Index into = homes[match.first];
      Index from = homes[match.second];
      if (members[into].size() < members[from].size()) std::swap(into, from);
      std::vector<Index>& large = members[into];
      const auto shares_a_tile = [&](Index i) {
        return std::ranges::binary_search(large, tile(i), {}, tile);
      };
      if (std::ranges::any_of(members[from], shares_a_tile)) continue;
      for (const Index i : std::exchange(members[from], {})) {
        homes[i] = into;
        large.insert(std::ranges::lower_bound(large, i), i);
      }
    }
    std::erase_if(members, [](const std::vector<Index>& cluster) { return cluster.empty(); });
    return members;
  }

  // The best sighting of the whole object, or else all its pieces together. A box may stop short of a tile's
  // edge although the object goes on, which only the other tiles' boxes show.
  Sighting object_of(const std::vector<Index>& members) const {
    Box all = sightings_[members[0]].box;
    for (const Index i : members) {
      for (const int axis : {0, 1}) {
        all[axis].low = std::min(all[axis].low, sightings_[i].box[axis].low);
        all[axis].high = std::max(all[axis].high, sightings_[i].box[axis].high);
      }
    }
    const auto is_whole = [&](Index i) {
      return !cuts_[i].any() && lies_within(all, view_of(sightings_[i].tile));
    };
    const Index best =
        std::ranges::max(members, {}, [&](Index i) { return std::pair(is_whole(i), sightings_[i].score); });
    Sighting object = sightings_[best];
    if (!is_whole(best)) object.box = all;
    for (const Index i : members) {
      if (sightings_[i].label == object.label) object.score = std::max(object.score, sightings_[i].score);
    }
    return object;
  }

  std::vector<Sighting> sightings_;
  TileGrid grid_;
  SeamRule rule_;
  std::array<double, 2> margin_;
  std::vector<Cuts> cuts_;
  std::vector<bool> is_explained_;  // it is cut, and a tile that sees more of that place has a box for it
  std::vector<Match> matches_;
  std::vector<Index> near_;
};

}  // namespace

std::vector<Sighting> merge_across_seams(std::vector<Sighting> sightings, const TileGrid& grid,
                                         const SeamRule& rule) {
  return Seams(std::move(sightings), grid, rule).objects();
}

}  // namespace foveal
