#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;

Tensor counting() { return tensor_of(DType::f32, {2, 3}, {1, 2, 3, 4, 5, 6}); }

std::vector<double> fetch(const Tensor& tensor) {
  return values_of(dense_in(choose_context({}, tensor.memory), Memory::host, tensor));
}

void flip_into(const Tensor& input, const Tensor& output) {
  call("flip", {input}, {{"axes", 0}}, {.outputs = {output}});
}

TEST(Dispatcher, MovesStridedInputsFromAnyMemoryToAnyBackend) {
  for (const Backend from : built_backends()) {
    Context& owner = Context::of(from);
    Tensor view = dense_in(owner, owner.memory(), counting());
    view.shape = {3, 2};
    view.strides = {1, 3};
    EXPECT_EQ(call("flip", {view}, {{"axes", 1}})[0].memory, owner.memory());
    for (const Backend to : built_backends()) {
      SCOPED_TRACE(fmt::format("{} to {}", name_of(from), name_of(to)));
      const Tensor result = call("flip", {view}, {{"axes", 1}}, {.backend = to})[0];
      EXPECT_EQ(result.memory, Context::of(to).memory());
      EXPECT_THAT(fetch(result), ElementsAre(4, 1, 5, 2, 6, 3));
    }
  }
}

TEST(Dispatcher, MakesInputsDenseForOpsThatReadNoStrides) {
  Tensor view = counting();
  view.data = view.as<float>() + 2;
  view.shape = {2, 2};
  view.strides = {3, -2};
  EXPECT_THAT(values_of(call("test_add", {view}, {{"amount", 10}})[0]), ElementsAre(13, 11, 16, 14));
}

TEST(Dispatcher, WritesIntoTheCallersMemory) {
  std::vector<float> result(6);
  flip_into(counting(), Tensor::borrow(result.data(), Memory::host, DType::f32, {2, 3}));
  EXPECT_THAT(result, ElementsAre(4, 5, 6, 1, 2, 3));
}

TEST(Dispatcher, RefusesOutputsThatDoNotFit) {
  EXPECT_THAT([] { flip_into(counting(), tensor_of(DType::f32, {1}, {0})); },
              is_refused("the result is f32 2x3, but the output given for it is f32 1"));
  Tensor other_dtype = counting();
  other_dtype.dtype = DType::i32;
  EXPECT_THAT([&] { flip_into(counting(), other_dtype); }, is_refused("is i32 2x3"));
  Tensor strided = counting();
  strided.strides = {2, 1};
  EXPECT_THAT([&] { flip_into(counting(), strided); }, is_refused("overlaps itself"));
  const Tensor elsewhere = dense_in(choose_context({}, Memory::device), Memory::device, counting());
  EXPECT_THAT([&] { flip_into(counting(), elsewhere); }, is_refused("in the memory of"));
}

TEST(Dispatcher, AllowsOverlapOnlyForAnExactRunInPlace) {
  std::vector<float> memory{1, 2, 3, 4, 5, 6};
  const auto three_at = [&](int start) {
    return Tensor::borrow(&memory[start], Memory::host, DType::f32, {3});
  };
  const auto add_into = [&](int start) {
    call("test_add", {three_at(0)}, {{"amount", 1}}, {.outputs = {three_at(start)}});
  };
  EXPECT_THAT([&] { flip_into(three_at(0), three_at(0)); }, is_refused("overlaps an input"));
  EXPECT_THAT([&] { add_into(2); }, is_refused("overlaps an input"));
  add_into(0);
  add_into(3);
  EXPECT_THAT(memory, ElementsAre(2, 3, 4, 3, 4, 5));

  const CallOptions shared{.outputs = {three_at(0), three_at(2)}};
  EXPECT_THAT([&] { call("test_mix", {tensor_of(DType::f32, {3}, {1, 2, 3})}, {{"weights", 1}}, shared); },
              is_refused("two outputs overlap"));
}

TEST(Dispatcher, NoticesAnOpThatResizesAnImageWithoutRecordingIt) {
  struct Halves : Op {
    bool records = false;
    void infer(Inputs /*inputs*/, Outputs outputs) const override {
      outputs[0].tensor = Tensor::describe(DType::u8, {2, 4}, Layout("HW"));
      if (records) outputs[0].geometry.add_step('H', 4, 0.5, 0);
    }
    void run(Context& /*context*/, std::span<const Batch> /*inputs*/,
             std::span<const Batch> /*outputs*/) const override {}
  } op;
  const Batches inputs{{{Tensor::describe(DType::u8, {4, 4}, Layout("HW"))}}};
  EXPECT_STREQ(infer_outputs(op, inputs, 1)[0][0].geometry.lost, Geometry::unrecorded);
  op.records = true;
  EXPECT_EQ(infer_outputs(op, inputs, 1)[0][0].geometry.lost, nullptr);
}

TEST(Parameters, NameWhatAnOpReadsWrongly) {
  const Schema schema{.name = "toy",
                      .summary = "",
                      .parameters = {{.name = "gain", .kind = Kind::real, .help = "", .fallback = 1}}};
  const Parameters parameters(schema, {});
  const auto fails_with = [](const char* text) {
    return testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(text));
  };
  EXPECT_THAT([&] { parameters.real("gian"); }, fails_with("gian, which its schema lacks"));
  EXPECT_THAT([&] { parameters.reals("gain"); }, fails_with("toy has a fault: it reads the parameter gain"));
}

TEST(Dispatcher, CountsInputsAndOutputs) {
  const Arguments two{{"weights", Value::list({1, 2})}};
  const Tensor x = counting();
  EXPECT_EQ(call("test_mix", {x, x}, two).size(), 1U);
  EXPECT_THAT(values_of(call("test_mix", {x, x, x}, two, {.output_count = 2})[1]),
              ElementsAre(-4, -8, -12, -16, -20, -24));
  EXPECT_THAT([&] { call("test_mix", {x}, two); }, is_refused("2 to 3 inputs (parts, bias), not 1"));
  EXPECT_THAT([&] { call("test_mix", {x, x}, two, {.output_count = 3}); }, is_refused("1 to 2 outputs"));
  EXPECT_THAT([] { call("read_npy", {}); }, is_refused("only in a pipeline"));
}

TEST(Dispatcher, RefusesBatchesThatAreNotAlike) {
  Context& serial = Context::of(Backend::serial);
  const Batches mixed{{{counting()}, {tensor_of(DType::u8, {1, 1}, {1})}}};
  EXPECT_THAT([&] { call_batched("flip", serial, mixed, {{"axes", 0}}); },
              is_refused("a batch needs one dtype"));
  const Batches uneven{{{counting()}}, {{counting()}, {counting()}}};
  EXPECT_THAT([&] { call_batched("test_mix", serial, uneven, {{"weights", 1}}); },
              is_refused("batches of 1 and of 2"));
}

TEST(Dispatcher, NeverFallsBackFromANamedBackend) {
  const Backend absent = built_backends().front() == Backend::hip ? Backend::cuda : Backend::hip;
  EXPECT_THAT(
      [&] { call("flip", {counting()}, {{"axes", 0}}, {.backend = absent}); },
      testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("this build of Foveal has no")));
}

}  // namespace
}  // namespace foveal::test
