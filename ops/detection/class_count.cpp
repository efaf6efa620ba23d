#include "ops/detection/class_count.hpp"

#include "backends/recycling.hpp"

namespace foveal {
namespace {

// It takes the place of any other track, since boxes have no voxels to follow.
class ClassCount : public Track {
 public:
  explicit ClassCount(Index classes) : classes_(classes) {}

  static const ClassCount* of(const Geometry& geometry) {
    return dynamic_cast<const ClassCount*>(geometry.track.get());
  }

  std::shared_ptr<const Track> after(char /*letter*/, Index /*length*/, double /*scale*/,
                                     double /*offset*/) const override {
    return shared_from_this();
  }

  Index classes() const { return classes_; }

 private:
  Index classes_;
};

}  // namespace

void note_class_count(Geometry& geometry, Index classes) {
  if (ClassCount::of(geometry) == nullptr)
    geometry.track = std::allocate_shared<ClassCount>(Recycling<ClassCount>(), classes);
}

Index class_count_of(const Geometry& geometry) {
  const ClassCount* count = ClassCount::of(geometry);
  return count == nullptr ? 0 : count->classes();
}

}  // namespace foveal
