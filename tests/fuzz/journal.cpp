// Each line is a record's fields, parted by '|'. A line that starts with '!' gets a true checksum and length
// around its raw bytes, and one with '?' nothing. The journal is refused, or gives each input a record that
// was in it.
#include <zlib.h>

#include <sstream>

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "core/pipeline/history.hpp"

namespace {

using namespace foveal;

std::string record_from(const std::string& line) {
  if (line.starts_with('?')) return line.substr(1);
  if (line.starts_with('!')) {
    const std::string content = line.substr(1);
    return fmt::format("{:08x} {:012} {}",
                       crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()),
                       content.size(), content);
  }
  Record fields;
  std::istringstream parts(line + '|');
  for (std::string field; std::getline(parts, field, '|');) fields.push_back(field);
  return encode_record(fields);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const std::filesystem::path folder = "journal-" + random_name();
  std::filesystem::create_directory(folder);
  std::filesystem::remove(folder / "a.log");
  std::istringstream lines({data, size});
  std::ofstream file(folder / "a.log");
  for (std::string line; std::getline(lines, line);) file << record_from(line);
  file.close();
  try {
    History history(folder);
    if (history.files().empty()) return 0;
    const Sources sources{{{}, "a"}, {{}, "b"}};
    history.index(history.files()[0].header.job, sources);
    for (std::size_t input = 0; input < sources.size(); ++input) {
      if (!history.state_of(input)) continue;
      const InputRecord record = history.record_of(input);
      if (record.name != sources.name(input) || record.state != history.state_of(input)) std::abort();
    }
  } catch (const UsageError&) {
    return 0;
  }
  return 0;
}
