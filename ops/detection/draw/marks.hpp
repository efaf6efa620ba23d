// What draw_boxes paints for a detection, and where. Painting itself uses only integers.
#pragma once

#include "ops/detection/detections.hpp"
#include "ops/detection/draw/font.hpp"

namespace foveal::drawing {

/// Pixels from (left, top) up to, but without, (right, bottom).
struct Rectangle {
  int left, top, right, bottom;

  FOVEAL_FUNCTION bool meets(const Rectangle& other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
};

/// Labels are put together from pieces of text that the host has set: these characters, then the class names.
inline constexpr std::string_view single_pieces = "0123456789.- ";
enum Piece : int { point = 10, minus, space, first_name };

struct Pieces {
  const Column* columns;
  const int* starts;  // of each piece among the columns, and then their end
  int names;

  FOVEAL_FUNCTION int width(int piece) const { return starts[piece + 1] - starts[piece]; }
};

struct Text {
  int pieces[17];  // a class of 8 digits, a space, and a score such as -9999.99
  int count;

  FOVEAL_FUNCTION void add(int piece) { pieces[count++] = piece; }
  FOVEAL_FUNCTION void add_number(int number) {
    int unit = 1;
    while (number / unit >= 10) unit *= 10;
    for (; unit > 0; unit /= 10) add(number / unit % 10);
  }
};

/// The dots between a label's text and its edge. Below, the letters' tails take part of that room.
inline constexpr int label_margin = 2;
inline constexpr int label_rows = label_margin + glyph_rows + 1;

struct Mark {
  Rectangle box;
  Rectangle label;
  int label_scale;  // pixels along a dot
  int class_number;
  Text text;
};

struct Picture {
  int height;
  int width;
  int scale;  // pixels across an outline, and along a label's dot
};

/// One image's marks, in the order of its detections. Each label depends on those before it.
struct PlaceMarks {
  const Detection* rows;  // from the header on
  Mark* marks;
  Index capacity;
  AxisMap box_y, box_x;
  AxisMap image_y, image_x;
  Picture picture;
  Pieces pieces;
  bool has_labels;

  Index size() const { return 1; }
  Index bytes() const { return capacity * Index{sizeof(Mark)}; }

  FOVEAL_FUNCTION void operator()(Index /*item*/) const {
    const auto count = static_cast<int>(reinterpret_cast<const float*>(rows)[CountHeader::count]);
    for (int i = 0; i < count; ++i) {
      const Detection& detection = rows[1 + i];
      Mark mark{};
      mark.class_number = static_cast<int>(round_within<float>(detection.label, 0, most_counted_rows));
      if (place(box_x, image_x, detection.x1, detection.x2, picture.width, mark.box.left, mark.box.right) &&
          place(box_y, image_y, detection.y1, detection.y2, picture.height, mark.box.top, mark.box.bottom)) {
        if (has_labels) add_label(mark, detection.score, i);
      } else {
        mark.box = {};
      }
      marks[i] = mark;
    }
  }

 private:
  // False if the box lies outside the picture or is not a number.
  static FOVEAL_FUNCTION bool place(const AxisMap& from, const AxisMap& to, double one_end, double other_end,
                                    int length, int& begin, int& end) {
    const double a = to.from_source(from.to_source(one_end));
    const double b = to.from_source(from.to_source(other_end));
    if (!(a < length || b < length) || !(a >= 0 || b >= 0) || !(a <= b || b < a)) return false;
    begin = static_cast<int>(round_within<double>(lesser(a, b), 0, length - 1));
    end = static_cast<int>(round_within<double>(greater(a, b), begin + 1, length));
    return true;
  }

  FOVEAL_FUNCTION Text text_of(int class_number, float score) const {
    Text text{};
    if (class_number < pieces.names) {
      text.add(first_name + class_number);
    } else {
      text.add_number(class_number);
    }
    if (!(score > -9999 && score < 9999)) return text;
    const auto signed_hundredths = static_cast<int>(std::rint(static_cast<double>(score) * 100));
    const int hundredths = greater(signed_hundredths, -signed_hundredths);
    text.add(space);
    if (signed_hundredths < 0) text.add(minus);
    text.add_number(hundredths / 100);
    text.add(point);
    text.add(hundredths / 10 % 10);
    text.add(hundredths % 10);
    return text;
  }

  FOVEAL_FUNCTION void add_label(Mark& mark, float score, int earlier) const {
    mark.text = text_of(mark.class_number, score);
    int dots = 2 * label_margin - 1;  // the text ends with an empty column
    for (int i = 0; i < mark.text.count; ++i) dots += pieces.width(mark.text.pieces[i]);
    mark.label_scale = clamped(lesser(picture.width / dots, picture.height / label_rows), 1, picture.scale);
    const int width = lesser(dots * mark.label_scale, picture.width);
    const int height = lesser(label_rows * mark.label_scale, picture.height);
    const int left = lesser(mark.box.left, picture.width - width);
    const int tops[] = {mark.box.top - height, mark.box.top, mark.box.bottom, mark.box.bottom - height};
    // The first free place; if none is free, the first again.
    for (int attempt = 0; attempt <= 4; ++attempt) {
      const int top = clamped(tops[attempt % 4], 0, picture.height - height);
      mark.label = {left, top, left + width, top + height};
      if (is_free(mark.label, earlier)) return;
    }
  }

  // Only the best labels are spared, which keeps the time linear.
  FOVEAL_FUNCTION bool is_free(const Rectangle& label, int earlier) const {
    for (int i = 0; i < lesser(earlier, 64); ++i) {
      if (marks[i].label.meets(label)) return false;
    }
    return true;
  }
};

}  // namespace foveal::drawing
