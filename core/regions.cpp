#include "core/regions.hpp"

namespace foveal {
namespace {

// As a deleter it can be told from any other owner, and be found again.
struct Unread {
  OpenRegions open;
  void operator()(void* /*nothing*/) const {}
};

}  // namespace

Tensor unread_image(const OpenRegions& open) {
  Tensor image = open()->describe();
  image.owner = Buffer(nullptr, Unread{open});
  return image;
}

const OpenRegions* regions_of(const Tensor& tensor) {
  const Unread* unread = std::get_deleter<Unread>(tensor.owner);
  return unread == nullptr ? nullptr : &unread->open;
}

Tensor window_of(const Tensor& image, const Window& window) {
  Tensor view = image;
  view.shape[image.layout.find('H')] = window.height;
  view.shape[image.layout.find('W')] = window.width;
  if (image.data == nullptr) return Tensor::describe(view.dtype, view.shape, view.layout);
  view.data = image.as<std::byte>() +
              (window.y * image.stride('H') + window.x * image.stride('W')) * size_of(image.dtype);
  return view;
}

}  // namespace foveal
