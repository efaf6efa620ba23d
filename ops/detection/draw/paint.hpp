// Paints one image's marks over it.
#pragma once

#include "ops/detection/draw/marks.hpp"

namespace foveal::drawing {

/// 0xRRGGBB. Each has a contrast of at least 4.5 with its ink.
FOVEAL_FUNCTION int colour_of(int class_number) {
  constexpr int palette[] = {0x1457e0, 0xffd21f, 0xd81e3c, 0x2ee66b, 0x8a2be0, 0xff9429, 0x25dcf0, 0xc4168c,
                             0xb5f23d, 0x00707a, 0xffa3c7, 0x8a4b14, 0xa9b8ff, 0x1f7a1f, 0xf2f2e6, 0x26264d};
  return palette[class_number % 16];
}

FOVEAL_FUNCTION int luma_of(int colour) {
  return (77 * (colour >> 16) + 150 * (colour >> 8 & 255) + 29 * (colour & 255) + 128) >> 8;
}

FOVEAL_FUNCTION int ink_on(int colour) { return luma_of(colour) > 128 ? 0 : 0xffffff; }

/// An item is a run of one row's pixels. It goes through the marks from the lowest score up, outlines first,
/// so no two threads write one pixel and the best labels end on top.
struct Paint {
  void* pixels;
  const float* header;
  const Mark* marks;
  Index row_stride, column_stride, channel_stride;
  Picture picture;
  Pieces pieces;
  int run_length;
  int channels;
  bool is_u16;

  FOVEAL_FUNCTION Index runs() const { return divide_up<Index>(picture.width, run_length); }
  Index size() const { return picture.height * runs(); }
  Index bytes() const { return Index{picture.height} * picture.width; }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto y = static_cast<int>(item / runs());
    const auto left = static_cast<int>(item % runs() * run_length);
    const Rectangle run{left, y, left + lesser(run_length, picture.width - left), y + 1};
    const auto count = static_cast<int>(header[CountHeader::count]);
    for (int i = count - 1; i >= 0; --i) {
      if (marks[i].box.meets(run)) outline(run, marks[i]);
    }
    for (int i = count - 1; i >= 0; --i) {
      if (marks[i].label.meets(run)) label(run, marks[i]);
    }
  }

 private:
  // It lies just inside the box.
  FOVEAL_FUNCTION void outline(const Rectangle& run, const Mark& mark) const {
    const Rectangle box = mark.box;
    const int colour = colour_of(mark.class_number);
    const int side = lesser(picture.scale, box.right - box.left);
    if (run.top - box.top < picture.scale || box.bottom - run.top <= picture.scale) {
      fill(run, box.left, box.right, colour);
    } else {
      fill(run, box.left, box.left + side, colour);
      fill(run, box.right - side, box.right, colour);
    }
  }

  FOVEAL_FUNCTION void label(Rectangle run, const Mark& mark) const {
    const int colour = colour_of(mark.class_number);
    const int scale = mark.label_scale;
    run.right = lesser(run.right, mark.label.right);
    fill(run, mark.label.left, run.right, colour);
    const int row = (run.top - mark.label.top) / scale - label_margin;
    if (row < 0) return;
    int x = mark.label.left + label_margin * scale;
    for (int i = 0; i < mark.text.count; ++i) {
      const int piece = mark.text.pieces[i];
      for (int column = pieces.starts[piece]; column < pieces.starts[piece + 1] && x < run.right;
           ++column, x += scale) {
        if ((pieces.columns[column] >> row & 1) != 0) fill(run, x, x + scale, ink_on(colour));
      }
    }
  }

  FOVEAL_FUNCTION void fill(const Rectangle& run, int left, int right, int colour) const {
    const int colours = channels < 3 ? 1 : 3;  // any further channel is alpha
    for (int channel = 0; channel < channels; ++channel) {
      const int level = channel >= colours ? 255
                        : colours == 1     ? luma_of(colour)
                                           : colour >> (16 - 8 * channel) & 255;
      for (int x = greater(left, run.left); x < lesser(right, run.right); ++x) {
        const Index at = run.top * row_stride + x * column_stride + channel * channel_stride;
        if (is_u16) {
          static_cast<std::uint16_t*>(pixels)[at] = static_cast<std::uint16_t>(level * 257);
        } else {
          static_cast<std::uint8_t*>(pixels)[at] = static_cast<std::uint8_t>(level);
        }
      }
    }
  }
};

}  // namespace foveal::drawing
