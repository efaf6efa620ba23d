// The labels' bitmap font, which covers ASCII.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace foveal::drawing {

/// Capitals take the first seven, and tails the last two.
inline constexpr int glyph_rows = 9;

/// One column of dots; bit 0 is the top row.
using Column = std::uint16_t;

/// UTF-8 text in the font's characters, as "Strasse" for "Straße"; nothing if it cannot be spelt in them.
std::optional<std::string> drawable(const std::string& text);

/// Sets text that `drawable` gave. Each character ends with an empty column.
void append_columns(std::string_view text, std::vector<Column>& columns);

}  // namespace foveal::drawing
