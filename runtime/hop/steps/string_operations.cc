// String Operations.

#include <map>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/values/parse.h"

namespace tenon::hop {
namespace {

using Replacements = std::vector<std::pair<const char*, const char*>>;

std::string ReplaceAll(std::string value, const Replacements& replacements) {
  for (const auto& [from, to] : replacements)
    value = Call("replace", {value, SqlText(from), SqlText(to)});
  return value;
}

/// One field's String Operations, in Hop's order.
std::string OperateOn(Step& step, const Element& options, std::string value) {
  static const std::map<std::string, Replacements> removals = {
      {"cr", {{"\r", ""}}},  {"lf", {{"\n", ""}}},    {"crlf", {{"\r", ""}, {"\n", ""}}},
      {"tab", {{"\t", ""}}}, {"espace", {{" ", ""}}}, {"space", {{" ", ""}}}};
  const auto choice = [&](const char* tag) {
    const std::string text = LowerAscii(options.Text(tag));
    return text == "none" ? "" : text;
  };
  const auto refuse = [&](const char* tag) {
    if (!choice(tag).empty())
      step.Unsupported("<" + std::string(tag) + "> " + Quote(options.Text(tag)));
  };
  const auto replace = [&](const char* tag, const std::map<std::string, Replacements>& known) {
    const auto found = known.find(choice(tag));
    if (found == known.end()) refuse(tag);
    if (found != known.end()) value = ReplaceAll(value, found->second);
  };
  const auto unless_empty = [&](const std::string& changed) {
    return "case when " + value + " = '' then '' else " + changed + " end";
  };

  value = Trimmed(value, ParseTrim(options.Text("trim_type")));
  if (const std::string letters = choice("lower_upper"); letters == "lower" || letters == "upper") {
    // Java makes two capitals of it.
    value = Call(letters, {letters == "upper" ? ReplaceAll(value, {{"ß", "ss"}}) : value});
  } else {
    refuse("lower_upper");
  }
  const std::string filler = step.Expand(options.Text("pad_char"));
  const int64_t width = ParseInteger(step.Expand(options.Text("pad_len"))).value_or(0);
  if (const std::string side = choice("padding_type"); side != "left" && side != "right") {
    refuse("padding_type");
  } else if (!filler.empty() && width > 0) {
    const std::string wide = std::to_string(width);
    value = "case when length(" + value + ") not between 1 and " + wide + " then " + value +
            " else " + Call(side == "left" ? "lpad" : "rpad", {value, wide, SqlText(filler)}) +
            " end";
  }
  if (options.Flag("init_cap")) value = InitCap(value);
  if (choice("mask_xml") == "cdata") {
    value = unless_empty("'<![CDATA[' || " + value + " || ']]>'");
  } else if (choice("mask_xml") == "escapexml") {
    value = Call("encode", {value, "'xml'"});
  } else if (choice("mask_xml") == "unescapexml") {
    value = Call("from_utf8", {Call("decode", {value, "'xml'"})});
  } else {
    replace("mask_xml", {{"escapesql", {{"'", "''"}}}});
  }
  if (const std::string digits = choice("digits");
      digits == "digits_only" || digits == "remove_digits") {
    value =
        Call("regexp_replace", {value, digits == "digits_only" ? "'\\P{Nd}'" : "'\\p{Nd}'", "''"});
  } else {
    refuse("digits");
  }
  replace("remove_special_characters", removals);
  return value;
}

}  // namespace

std::string InitCap(const std::string& value) { return Call("initcap", {value, "' _,:;-'"}); }

std::string StringOperation(Step& step, const std::string& tag, const std::string& choice,
                            const std::string& value) {
  return OperateOn(step, {.children = {{.tag = tag, .text = choice}}}, value);
}

Status TranslateStringOperations(Step& step) {
  return RewriteTexts(step, [&](const Element& options, const Field& field) {
    return OperateOn(step, options, Trimmed(SqlName(field.name), field.trim));
  });
}

}  // namespace tenon::hop
