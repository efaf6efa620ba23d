// Steps that run as one op, and the values that pass between such groups.
#pragma once

#include "core/op.hpp"

namespace foveal {

struct TileLoop;  // core/pipeline/tile_loop.hpp

struct Group {
  std::vector<int> steps;  // into Graph::steps
  std::shared_ptr<const Op> op;
  std::vector<int> inputs;
  std::vector<int> outputs;
  Context* context;
  std::string name;                  // its ops, as "resize+normalize"
  std::string where;                 // its first step's
  std::string why_it_ends{};         // empty where no op reads it
  std::vector<int> released{};       // the values that nothing after it reads
  std::shared_ptr<TileLoop> loop{};  // runs in place of `op`, which is then the splitter
};

/// One batch for each value of the graph; empty until computed.
using Values = Batches;

/// The batches of these values.
Batches select(const Values& values, std::span<const int> numbers);

/// The reverse.
void place(Batches batches, std::span<const int> numbers, Values& values);

/// Runs it on `values`, and then releases what it may. An output that `values` holds already is the caller's
/// memory for it.
void run_group(const Group& group, Values& values);

/// Sets each group's `released`, sparing the values that are `kept`.
void plan_releases(std::vector<Group>& groups, std::vector<int> kept);

}  // namespace foveal
