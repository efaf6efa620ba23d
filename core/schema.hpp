// What an op takes and gives. Checking, the command line and the op reference all come from it.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "core/value.hpp"

namespace foveal {

struct Port {
  std::string name;
  std::string help;
  bool optional = false;     // an optional output is computed only when asked for; optional ports come last
  std::string counted_by{};  // an input that takes one tensor for each entry of this list parameter
};

enum class Kind : std::uint8_t { boolean, integer, real, text, word };

/// A list parameter also accepts one entry alone, and a list of lists one list alone.
enum class Nesting : std::uint8_t { single, list, list_of_lists };

/// A word that users are likely to type, and why it is not taken.
struct Refusal {
  std::string word;
  std::string reason;
};

struct Parameter {
  std::string name;
  Kind kind;
  Nesting nesting = Nesting::single;
  std::string help;
  Value fallback{};  // the default; without one the parameter may be absent
  bool required = false;
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();
  std::vector<std::string>
      words{};  // the choices of a word, or what may stand in for a number; any letter case
  std::vector<Refusal> refusals{};
};

struct Schema {
  std::string name;
  std::string summary;    // one line
  std::string details{};  // Markdown for the op reference: the exact meaning, dtypes and layouts
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  std::vector<Parameter> parameters{};
};

/// What the parameter accepts, in words: "an integer from 1 to 9, or a list of such".
std::string describe_type(const Parameter& parameter);

/// `value` as the parameter's type, whether it came typed or as text. Throws ParameterError.
Value convert(const Parameter& parameter, const Value& value);

}  // namespace foveal
