// Users' text, spelt so that a file's reader takes it as text. Bytes that are not UTF-8 become U+FFFD.
#pragma once

#include <string>
#include <string_view>

namespace foveal {

std::string as_utf8(std::string_view text);

/// With its quotes.
std::string json_string(std::string_view text);

/// With its quotes. Text that a spreadsheet would run as a formula gets an apostrophe in front, and so does
/// text that starts with one, so that dropping a first apostrophe always gives the text back.
std::string csv_cell(std::string_view text);

}  // namespace foveal
