#include "core/pipeline/yaml.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "core/error.hpp"

namespace foveal {
namespace {

using Type = YamlNode::Type;

constexpr std::string_view no_break_space = "\u00a0";  // comes with text copied from a web page

YamlNode node_at(const YAML::Mark& mark, Type type = Type::null) {
  return {type, std::max(mark.line, 0) + 1, std::max(mark.column, 0) + 1};
}

// Works from the parser's events, since YAML::Node takes duplicate keys and lets aliases form cycles.
class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::string_view file) : file_(file) {}

  YamlNode take() { return std::move(root_); }
  YamlNode last_scalar() const { return node_at(last_scalar_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // Also ends yaml-cpp's endless run of empty documents after a stray comma.
    if (++documents_ > 8) refuse(node_at(mark), "this is not one YAML document");
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(node_at(mark), anchor); }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    YamlNode node = node_at(mark, Type::scalar);
    check_tag(node, tag);
    if (text.contains('\0')) refuse(node, "text cannot hold a zero byte");
    node.text = text;
    last_scalar_ = mark;
    add(std::move(node), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const YamlNode alias = node_at(mark);
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) refuse(alias, "an alias cannot stand inside what it names");
    count_copy(found->second, alias, open_.size());
    YamlNode copy = found->second;
    copy.line = alias.line;
    copy.column = alias.column;
    add(std::move(copy), YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(node_at(mark, Type::list), tag, anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(node_at(mark, Type::map), tag, anchor);
  }
  void OnMapEnd() override {
    settle_keys(open_.back().first);
    close();
  }

 private:
  [[noreturn]] void refuse(const YamlNode& node, std::string_view why) const {
    throw UsageError("{}: {}", place_of(file_, node), why);
  }

  void check_tag(const YamlNode& node, const std::string& tag) const {
    if (tag.size() <= 1 || tag == "tag:yaml.org,2002:str" || tag == "tag:yaml.org,2002:int" ||
        tag == "tag:yaml.org,2002:float" || tag == "tag:yaml.org,2002:bool") {
      return;
    }
    refuse(node, fmt::format("the tag {} is not supported; quote text that starts with '!'", tag));
  }

  void count(const YamlNode& node, const YamlNode& blamed, std::size_t depth) {
    text_bytes_ += node.text.size();
    if (depth > limits_.depth) {
      refuse(blamed, fmt::format("lists and maps nest more than {} deep", limits_.depth));
    }
    if (++values_ > limits_.values || text_bytes_ > limits_.text_bytes) {
      refuse(blamed, fmt::format("with its aliases written out, the file passes {} values or {} MiB",
                                 limits_.values, limits_.text_bytes >> 20));
    }
  }

  void count_copy(const YamlNode& node, const YamlNode& blamed, std::size_t depth) {
    count(node, blamed, depth);
    for (const YamlNode& key : node.keys) count(key, blamed, depth + 1);
    for (const YamlNode& item : node.items) count_copy(item, blamed, depth + 1);
  }

  void open(YamlNode node, const std::string& tag, YAML::anchor_t anchor) {
    check_tag(node, tag);
    count(node, node, open_.size());
    open_.emplace_back(std::move(node), anchor);
  }

  void close() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    add(std::move(node), anchor);
  }

  void add(YamlNode node, YAML::anchor_t anchor) {
    if (node.type == Type::null || node.type == Type::scalar) count(node, node, open_.size());
    if (anchor != YAML::NullAnchor) {
      count_copy(node, node, 0);
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      if (node.type == Type::null) return;
      if (root_.type != Type::null) refuse(node, "a second YAML document starts here; a file holds only one");
      root_ = std::move(node);
      return;
    }
    YamlNode& parent = open_.back().first;
    const bool is_key = parent.type == Type::map && parent.keys.size() == parent.items.size();
    if (is_key && node.type != Type::scalar) refuse(node, "a key must be a name");
    if (!is_key && parent.type == Type::map && node.type == Type::null) {
      // yaml-cpp marks a missing value at whatever follows it.
      node.line = parent.keys.back().line;
      node.column = parent.keys.back().column;
    }
    (is_key ? parent.keys : parent.items).push_back(std::move(node));
  }

  // Refuses a key given twice, and replaces `<<` by those entries of its maps that this one lacks.
  void settle_keys(YamlNode& map) const {
    std::map<std::string, int> lines;
    for (const YamlNode& key : map.keys) {
      if (key.text.contains(no_break_space)) refuse(key, "replace the no-break spaces by plain ones");
      const auto [first, is_new] = lines.emplace(key.text, key.line);
      if (!is_new) refuse(key, fmt::format("duplicate key '{}', first on line {}", key.text, first->second));
    }
    const auto at = std::ranges::find(map.keys, "<<", &YamlNode::text) - map.keys.begin();
    if (at == std::ssize(map.keys)) return;
    YamlNode merged = std::move(map.items[at]);
    map.keys.erase(map.keys.begin() + at);
    map.items.erase(map.items.begin() + at);
    for (const YamlNode& other : merged.type == Type::list ? merged.items : std::vector{merged}) {
      if (other.type != Type::map) refuse(other, "<< takes a map, or a list of maps");
      for (std::size_t i = 0; i < other.keys.size(); ++i) {
        if (!lines.emplace(other.keys[i].text, 0).second) continue;
        map.keys.push_back(other.keys[i]);
        map.items.push_back(other.items[i]);
      }
    }
  }

  std::string_view file_;
  YamlNode root_;
  YAML::Mark last_scalar_;
  std::vector<std::pair<YamlNode, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, YamlNode> anchors_;
  YamlLimits limits_;
  std::size_t values_ = 0;
  std::size_t text_bytes_ = 0;
  int documents_ = 0;
};

// The usual causes behind yaml-cpp's terse complaints.
std::string_view advice_for(const std::string& text, int line_number) {
  std::istringstream lines(text);
  std::string line;
  for (int i = 0; i < line_number; ++i) std::getline(lines, line);
  if (line.find('\t') < line.find_first_not_of(" \t-")) return "; indent with spaces, not tabs";
  if (const auto variable = line.rfind("${");
      variable != std::string::npos && line.find_first_of("[{") < variable) {
    return "; inside [] or {}, put a variable in quotes: \"${name}\"";
  }
  if (line.contains(": *")) return "; quote text that starts with '*'";
  if (line.starts_with("```")) return "; remove the ``` lines";
  if (text.contains(no_break_space)) return "; replace the no-break spaces by plain ones";
  return "; check the indentation, that brackets close, and that a space follows each ':'";
}

}  // namespace

YamlLimits::YamlLimits() {
  const char* text = std::getenv("FOVEAL_YAML_LIMIT_FACTOR");
  if (text == nullptr || *text == '\0') return;
  char* end = nullptr;
  const std::size_t factor = std::strtoul(text, &end, 10);
  if (*end != '\0' || factor < 1 || factor > 15)
    throw UsageError("FOVEAL_YAML_LIMIT_FACTOR must be from 1 to 15, but is '{}'", text);
  for (std::size_t* limit : {&bytes, &steps, &depth, &values, &text_bytes}) *limit *= factor;
}

const YamlNode* YamlNode::find(std::string_view key) const {
  const auto found = std::ranges::find(keys, key, &YamlNode::text);
  return found == keys.end() ? nullptr : &items[found - keys.begin()];
}

std::string place_of(std::string_view file, const YamlNode& node) {
  return fmt::format("{}:{}:{}", file, node.line, node.column);
}

YamlNode parse_yaml(const std::string& text, std::string_view file) {
  if (text.size() > YamlLimits().bytes) {
    throw UsageError("{}: a pipeline may be at most {} MiB long", file, YamlLimits().bytes >> 20);
  }
  if (text.contains('\r') && !text.contains('\n')) {
    throw UsageError("{}:1:1: lines end with CR alone; save the file with LF or CRLF line ends", file);
  }
  // yaml-cpp overlooks a quote left open if the text ends with a line break, so an empty comment follows
  // that.
  const std::size_t last = text.find_last_not_of(" \t");
  std::istringstream stream(last != std::string::npos && text[last] == '\n' ? text + '#' : text);
  TreeBuilder builder(file);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
      throw UsageError("{}: a quote opens after this and never closes",
                       place_of(file, builder.last_scalar()));
    }
    const YamlNode node = node_at(error.mark);
    throw UsageError("{}: not valid YAML: {}{}", place_of(file, node), error.msg,
                     advice_for(text, node.line));
  }
  return builder.take();
}

}  // namespace foveal
