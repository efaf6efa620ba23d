#include "ops/io/quoting.hpp"

#include <nlohmann/json.hpp>

namespace foveal {

using Json = nlohmann::json;

std::string as_utf8(std::string_view text) { return Json::parse(json_string(text)).get<std::string>(); }

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string csv_cell(std::string_view text) {
  // Some spreadsheets trim a cell before they look at it.
  const std::size_t first = text.find_first_not_of(' ');
  const bool needs_guard = first != std::string_view::npos && first == text.find_first_of("=+-@\t\r\n'");
  std::string cell = needs_guard ? "\"'" : "\"";
  for (const char byte : as_utf8(text)) cell.append(byte == '"' ? 2 : 1, byte);
  return cell + '"';
}

}  // namespace foveal
