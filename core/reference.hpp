// The registered ops' schemas, for people to read.
#pragma once

#include "core/schema.hpp"

namespace foveal {

/// A line for each op: its name and summary.
std::string list_ops();

/// One op's ports and parameters, for a terminal.
std::string describe_op(const Schema& schema);

/// The same as a section of the op reference.
std::string op_as_markdown(const Schema& schema);

/// The whole op reference, docs/ops.md.
std::string ops_as_markdown();

}  // namespace foveal
