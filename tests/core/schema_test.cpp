// Schemas, and what is built directly on them: parameters, the registry and the op reference.
#include "core/reference.hpp"
#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Parameter of_kind(Kind kind, Nesting nesting = Nesting::single) {
  return {.name = "x", .kind = kind, .nesting = nesting, .help = ""};
}

TEST(Schema, ReadsRealsAsPeopleTypeThem) {
  const std::vector<std::pair<const char*, double>> cases{
      {"5e-4", 0.0005}, {"1./255.", 1 / 255.0}, {"1 / 255", 1 / 255.0}, {"+.5", 0.5}, {"-3", -3}, {"007", 7}};
  for (const auto& [text, number] : cases)
    EXPECT_EQ(convert(of_kind(Kind::real), text).as<double>(), number) << text;
  for (const char* text : {"", "1/0", "1/2/3", "nan", "inf", "1e999", "0,5", "1 2", "+-1", "0x10", "true"}) {
    EXPECT_THAT([&] { convert(of_kind(Kind::real), text); }, is_refused("x must be a number")) << text;
  }
}

TEST(Schema, KeepsIntegersExact) {
  Random random(1);
  for (int i = 0; i < 200; ++i) {
    const auto number = static_cast<Index>(random());
    EXPECT_EQ(convert(of_kind(Kind::integer), std::to_string(number)).as<Index>(), number);
  }
  EXPECT_EQ(convert(of_kind(Kind::integer), "010").as<Index>(), 10);
  EXPECT_EQ(convert(of_kind(Kind::integer), "1e3").as<Index>(), 1000);
  for (const Value& value : {Value("2.5"), Value(2.5), Value("99999999999999999999"), Value(true)}) {
    EXPECT_THAT([&] { convert(of_kind(Kind::integer), value); }, is_refused("x must be an integer"));
  }
}

TEST(Schema, ChecksRangesWithBothEndsIncluded) {
  Parameter parameter = of_kind(Kind::integer);
  parameter.least = 1;
  parameter.most = 9;
  EXPECT_EQ(convert(parameter, 1).as<Index>(), 1);
  EXPECT_EQ(convert(parameter, 9).as<Index>(), 9);
  EXPECT_THAT([&] { convert(parameter, 0); }, is_refused("an integer from 1 to 9, but got '0'"));
  EXPECT_THAT([&] { convert(parameter, 10); }, is_refused("but got '10'"));
}

TEST(Schema, DecidesWhetherNoIsABooleanOrText) {
  EXPECT_FALSE(convert(of_kind(Kind::boolean), "no").as<bool>());
  EXPECT_TRUE(convert(of_kind(Kind::boolean), "True").as<bool>());
  EXPECT_EQ(convert(of_kind(Kind::text), "no").as<std::string>(), "no");
  EXPECT_THAT([] { convert(of_kind(Kind::boolean), "maybe"); }, is_refused("true or false"));
  EXPECT_THAT([] { convert(of_kind(Kind::text), Value()); }, is_refused("it has no value"));
  EXPECT_THAT([] { convert(of_kind(Kind::text), Value::list({"a"})); }, is_refused("must be text"));
}

TEST(Schema, WrapsLoneEntriesInLists) {
  const Parameter lists = of_kind(Kind::integer, Nesting::list_of_lists);
  EXPECT_EQ(to_string(convert(of_kind(Kind::integer, Nesting::list), "3")), "[3]");
  EXPECT_EQ(to_string(convert(lists, Value::list({1, 2}))), "[[1, 2]]");
  EXPECT_EQ(to_string(convert(lists, Value::list({Value::list({1}), Value::list({2, 3})}))), "[[1], [2, 3]]");
  EXPECT_THAT([] { convert(of_kind(Kind::integer, Nesting::list), Value::list({Value::list({1})})); },
              is_refused("but got '[1]'"));
}

const Schema& sample_schema() {
  static const Schema schema{.name = "blur",
                             .summary = "Blurs.",
                             .inputs = {{"input", "an image"}},
                             .parameters = {{.name = "radius",
                                             .kind = Kind::integer,
                                             .nesting = Nesting::list,
                                             .help = "in pixels",
                                             .required = true},
                                            {.name = "edge",
                                             .kind = Kind::word,
                                             .help = "|x| mirrors",
                                             .fallback = "zero",
                                             .words = {"zero", "mirror"}},
                                            {.name = "gain", .kind = Kind::real, .help = "a factor"}}};
  return schema;
}

Parameters given(const Arguments& arguments) { return {sample_schema(), arguments}; }

TEST(Parameters, FillInDefaultsAndMatchWordsInAnyCase) {
  const Parameters plain = given({{"radius", "2"}});
  EXPECT_THAT(plain.integers("radius"), ElementsAre(2));
  EXPECT_EQ(plain.text("edge"), "zero");
  EXPECT_FALSE(plain.has("gain"));
  EXPECT_EQ(given({{"radius", 2}, {"edge", "MIRROR"}}).choice<int>("edge"), 1);
}

TEST(Parameters, NameTheMistake) {
  EXPECT_THAT([] { given({}); }, is_refused("radius is missing"));
  EXPECT_THAT([] { given({{"raduis", 1}}); }, is_refused("did you mean 'radius'?"));
  EXPECT_THAT([] { given({{"zzz", 1}}); }, is_refused("it has radius, edge, gain"));
  EXPECT_THAT([] { given({{"radius", 1}, {"radius", 2}}); }, is_refused("given twice"));
  EXPECT_THAT([] { given({{"radius", 1}, {"edge", "miror"}}); }, is_refused("did you mean 'mirror'?"));
}

TEST(Registry, FindsOpsByNameAndSuggestsTheNearest) {
  EXPECT_EQ(Registry::find("flip").schema.name, "flip");
  EXPECT_THAT([] { Registry::find("filp"); }, is_refused("did you mean 'flip'?"));
  EXPECT_THAT([] { Registry::find("qqqqqqqq"); }, is_refused("`foveal ops` lists them"));
  EXPECT_THAT([] { Registry::add(Definition{{.name = "flip", .summary = ""}}); },
              is_refused("already registered"));
}

TEST(Registry, HoldsOnlyDocumentedSchemasWhoseDefaultsFit) {
  for (const Definition* definition : Registry::definitions()) {
    SCOPED_TRACE(definition->schema.name);
    EXPECT_FALSE(definition->schema.summary.empty());
    for (const Parameter& parameter : definition->schema.parameters) {
      EXPECT_FALSE(parameter.help.empty()) << parameter.name;
      EXPECT_THAT(parameter.name, testing::Not(testing::AnyOf("op", "in", "out", "backend")));
      if (parameter.fallback.empty()) continue;
      EXPECT_NO_THROW(convert(parameter, parameter.fallback)) << parameter.name;
    }
  }
}

TEST(Reference, ShowsDefaultsAndKeepsTablesWhole) {
  EXPECT_THAT(describe_op(sample_schema()), HasSubstr("radius [required]: in pixels"));
  EXPECT_THAT(op_as_markdown(sample_schema()),
              HasSubstr("| `edge` | zero | one of zero, mirror | \\|x\\| mirrors |\n"));
}

}  // namespace
}  // namespace foveal::test
