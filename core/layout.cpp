#include "core/layout.hpp"

#include <cctype>

#include "core/error.hpp"

namespace foveal {

Layout::Layout(std::string_view letters) {
  for (const char typed : letters) {
    const auto letter = static_cast<char>(std::toupper(static_cast<unsigned char>(typed)));
    if (!std::string_view("NCDHW").contains(letter)) {
      throw UsageError("layout '{}' may hold only the letters N, C, D, H and W", letters);
    }
    if (has(letter)) throw UsageError("layout '{}' has {} twice", letters, letter);
    letters_[size_++] = letter;
  }
}

}  // namespace foveal
