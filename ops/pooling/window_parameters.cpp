#include "ops/pooling/window_parameters.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"

namespace foveal::pooling {
namespace {

// Products of two such numbers fit an Index.
constexpr double most_size = highest_of<std::int32_t>;

Parameter sizes(const char* name, const char* help, Value fallback, double least,
                std::vector<std::string> words = {}) {
  return {.name = name,
          .kind = Kind::integer,
          .nesting = Nesting::list,
          .help = help,
          .fallback = std::move(fallback),
          .least = least,
          .most = most_size,
          .words = std::move(words)};
}

// The word that stands in for a parameter's numbers, if one does.
std::string word_of(const Parameters& parameters, const char* name) {
  if (!parameters.has(name)) return {};
  const Value::List& entries = parameters.list(name);
  if (entries.empty())
    throw ParameterError(name, "{} is an empty list; give one number, or one an axis", name);
  const auto word = std::ranges::find_if(entries, &Value::is<std::string>);
  if (word == entries.end()) return {};
  if (entries.size() > 1) {
    throw ParameterError(name, "{}: {} holds for every axis, so give it alone", name,
                         word->as<std::string>());
  }
  return word->as<std::string>();
}

struct SpatialAxes {
  int first;
  int count;
};

SpatialAxes spatial_axes(const Tensor& input) {
  if (input.layout.empty()) {
    throw UsageError("pooling needs a layout, such as NCHW or HWC, but {} has none", to_string(input));
  }
  const std::string_view letters = input.layout.letters();
  const std::size_t first = letters.find_first_of("DHW");
  if (first == std::string_view::npos) throw UsageError("{} has no D, H or W axis to pool", to_string(input));
  const std::string_view spatial = letters.substr(first, letters.find_last_of("DHW") + 1 - first);
  if (spatial.find_first_of("NC") != std::string_view::npos || !std::ranges::is_sorted(spatial)) {
    throw UsageError("pooling needs the spatial axes side by side in the order D, H, W; transpose {} first",
                     to_string(input));
  }
  return {static_cast<int>(first), static_cast<int>(spatial.size())};
}

bool has_window_of_padding(const Axis& axis) {
  if ((axis.outputs - 1) * axis.stride - axis.leading >= axis.length) return true;
  // Past the first window, only taps that step over the whole axis can miss it. Where they first land
  // repeats within `length` + 1 windows, unless one has missed by then.
  const Index suspects = axis.dilation > axis.length ? std::min(axis.outputs, axis.length + 1) : 1;
  for (Index output = 0; output < suspects; ++output) {
    if (axis.window(output).count <= 0) return true;
  }
  return false;
}

void check_fit(const Axis& axis, char letter, const Tensor& input) {
  if (axis.outputs == 0) {
    throw UsageError(
        "no window fits along {} of {}: a window spans {}, but the padded axis only {}; use a smaller kernel "
        "or more pad",
        letter, to_string(input), axis.span(), axis.length + axis.leading + axis.trailing);
  }
  if (has_window_of_padding(axis)) {
    throw UsageError(
        "a window along {} of {} holds only padding (kernel {}, dilation {}, pads {} and {}); use less pad "
        "or dilation",
        letter, to_string(input), axis.kernel, axis.dilation, axis.leading, axis.trailing);
  }
}

// The centre of an output pixel is the centre of its window.
void follow(const Axis& axis, char letter, Geometry& geometry) {
  const auto stride = static_cast<double>(axis.stride);
  const double first_centre = static_cast<double>(axis.span()) / 2 - static_cast<double>(axis.leading);
  geometry.add_step(letter, axis.length, 1 / stride, 0.5 - first_centre / stride);
}

template <class SomePlan>
auto& axis_of(SomePlan& plan, int number, int count) {
  return *std::array{&plan.d, &plan.h, &plan.w}[3 - count + number];
}

}  // namespace

std::vector<Parameter> WindowParameters::schema(const std::vector<Parameter>& others) {
  std::vector<Parameter> parameters{
      sizes("kernel", "the window's taps: one number, or one a spatial axis", {}, 1, {"global"}),
      {.name = "global",
       .kind = Kind::boolean,
       .help = "one window over all the spatial axes, in place of kernel",
       .fallback = false},
      sizes("stride", "the step between windows; by default the kernel", {}, 1),
      sizes("dilation", "the step between a window's taps", 1, 1),
      sizes("pad", "one number, one an axis, or all the leading pads and then all the trailing ones", 0, 0,
            {"same_upper", "same_lower"}),
      {.name = "ceil_mode",
       .kind = Kind::boolean,
       .help = "keep a last window that hangs beyond the padding",
       .fallback = false}};
  parameters.insert(parameters.end(), others.begin(), others.end());
  return parameters;
}

std::string WindowParameters::details() {
  return "Windows run over the layout's one to three spatial axes, which must be side by side in the order "
         "D, H, W. "
         "Channels may come first or last, and N and C may be absent. Lists have one entry a spatial axis, "
         "in that order.\n\n"
         "Sizes follow ONNX opset 22, except that `stride` defaults to `kernel`. With span = (kernel - 1) * "
         "dilation + 1, an axis "
         "has floor((length + pads - span) / stride) + 1 outputs. `ceil_mode` rounds up instead, and then "
         "drops a last window that "
         "would start beyond the data. `pad: same_upper` and `same_lower` pad just enough for ceil(length / "
         "stride) outputs, and put "
         "an odd pad last and first respectively. `global: true`, or `kernel: global`, leaves every spatial "
         "axis with length 1.\n\n"
         "It is an error if no window fits, or if one lies wholly in the padding. An empty input gives an "
         "empty output.";
}

WindowParameters::WindowParameters(const Parameters& parameters)
    : ceil_mode_(parameters.boolean("ceil_mode")) {
  const bool has_numbers = word_of(parameters, "kernel").empty() && parameters.has("kernel");
  if (has_numbers && parameters.boolean("global"))
    throw ParameterError("global", "give kernel or global, not both");
  if (!parameters.has("kernel") && !parameters.boolean("global")) {
    throw ParameterError("kernel", "kernel is missing; give the window's size, or global: true");
  }
  if (has_numbers) kernel_ = parameters.integers("kernel");
  for (const char* name : {"stride", "dilation"}) word_of(parameters, name);
  stride_ = parameters.has("stride") ? parameters.integers("stride") : kernel_;
  dilation_ = parameters.integers("dilation");
  const std::string same = word_of(parameters, "pad");
  if (same.empty()) {
    pad_ = parameters.integers("pad");
  } else {
    padding_ = same == "same_upper" ? Padding::same_upper : Padding::same_lower;
  }
  if (has_numbers) return;
  const auto refuse = [](const char* name, bool is_set) {
    if (is_set) throw ParameterError(name, "a global window takes no {}; remove it, or give a kernel", name);
  };
  refuse("stride", parameters.has("stride"));
  refuse("dilation", std::ranges::max(dilation_) > 1);
  refuse("pad", pad_.empty() || std::ranges::max(pad_) > 0);
}

Axis WindowParameters::axis(Index length, int number, int count) const {
  Axis axis;
  axis.length = length;
  axis.outputs = std::min<Index>(length, 1);
  axis.kernel = axis.stride = std::max<Index>(length, 1);
  if (kernel_.empty() || length == 0) return axis;

  const auto entry = [](const std::vector<Index>& list, std::size_t i) { return list[i % list.size()]; };
  axis.kernel = entry(kernel_, number);
  axis.stride = entry(stride_, number);
  axis.dilation = entry(dilation_, number);
  if (padding_ != Padding::given) {
    axis.outputs = divide_up(length, axis.stride);
    const Index pads = std::max<Index>((axis.outputs - 1) * axis.stride - length + axis.span(), 0);
    axis.leading = padding_ == Padding::same_upper ? pads / 2 : pads - pads / 2;
    axis.trailing = pads - axis.leading;
    return axis;
  }
  axis.leading = entry(pad_, number);
  axis.trailing = entry(pad_, count + number);
  const Index room = length + axis.leading + axis.trailing - axis.span() + (ceil_mode_ ? axis.stride - 1 : 0);
  axis.outputs = room < 0 ? 0 : room / axis.stride + 1;
  if (ceil_mode_ && (axis.outputs - 1) * axis.stride >= length + axis.leading) --axis.outputs;
  return axis;
}

Plan WindowParameters::plan(const Tensor& input) const {
  const SpatialAxes spatial = spatial_axes(input);
  const auto check_count = [&](const char* name, const std::vector<Index>& list, bool has_two_sides) {
    const auto size = static_cast<int>(list.size());
    if (size <= 1 || size == spatial.count || (has_two_sides && size == 2 * spatial.count)) return;
    throw ParameterError(name, "{} has {} values, but {} has {} spatial {}; give one value, or one{} an axis",
                         name, size, to_string(input), spatial.count, spatial.count == 1 ? "axis" : "axes",
                         has_two_sides ? " or two" : "");
  };
  check_count("kernel", kernel_, false);
  check_count("stride", stride_, false);
  check_count("dilation", dilation_, false);
  check_count("pad", pad_, true);

  Plan plan;
  const Index* first = input.shape.begin() + spatial.first;
  for (int number = 0; number < spatial.count; ++number) {
    const Axis& along = axis_of(plan, number, spatial.count) = axis(first[number], number, spatial.count);
    if (input.size() > 0) check_fit(along, input.layout[spatial.first + number], input);
  }
  if (input.size() > 0) {
    plan.outer = Dims(input.shape.begin(), first).product();
    plan.inner = Dims(first + spatial.count, input.shape.end()).product();
  }
  return plan;
}

void WindowParameters::describe(const Tensor& input, DType dtype, Sample& output) const {
  const Plan pooling = plan(input);
  const SpatialAxes spatial = spatial_axes(input);
  Dims shape = input.shape;
  for (int number = 0; number < spatial.count; ++number) {
    const Axis& along = axis_of(pooling, number, spatial.count);
    shape[spatial.first + number] = along.outputs;
    follow(along, input.layout[spatial.first + number], output.geometry);
  }
  output.geometry.only_resized = false;
  output.tensor = Tensor::describe(dtype, shape, input.layout);
}

}  // namespace foveal::pooling
