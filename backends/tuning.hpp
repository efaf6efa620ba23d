// Choices that change a kernel's speed and never its results, and the search for the fastest.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "backends/context.hpp"

namespace foveal {

/// Gives `usual`, the answer of a default rule, unless this thread's Tuner has found one of `others` to be
/// faster. `name` is a literal.
int tunable(const char* name, int usual, std::initializer_list<int> others);

inline bool tunable(const char* name, bool usual) { return tunable(name, usual ? 1 : 0, {0, 1}) != 0; }

/// While it lives, the ops that this thread runs are tuned.
class Tuner {
 public:
  /// Calls that are alike in all of these share their choices.
  struct Class {
    const void* op;
    Backend backend;
    int format;  // stands for the dtype, layout and so on
    int size;    // the logarithm of the bytes moved
    friend bool operator==(const Class&, const Class&) = default;
  };

  /// Where a default rule was beaten.
  struct Finding {
    std::string name;
    int usual;
    int chosen;
    double speedup;
  };

  Tuner();
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;
  ~Tuner();

  /// This thread's, unless it is in the middle of a call.
  static Tuner* idle();

  /// Calls `work` with the choices of its class. For a new class, it first finds them by timing `trial`,
  /// which does the same work and may be repeated.
  void run(Context& context, const Class& kind, FunctionRef<> trial, FunctionRef<> work);

  const std::vector<Finding>& findings() const { return findings_; }

  struct Choices;

 private:
  void search(Context& context, Choices& choices, FunctionRef<> trial);

  Tuner* outer_;
  std::vector<std::pair<Class, std::unique_ptr<Choices>>> classes_;
  std::vector<Finding> findings_;
};

}  // namespace foveal
