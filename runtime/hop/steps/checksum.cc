// Add a Checksum.

#include <algorithm>
#include <map>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/steps/steps.h"

namespace tenon::hop {
namespace {

/// Gives the bytes that a checksum is taken of, or NULL if every field is.
std::string ChecksumInput(const Step& step, const Fields& fields) {
  const bool binary = std::ranges::count(fields, Type::kBinary, &Field::type) > 0;
  std::vector<std::string> parts;
  const auto add_text = [&](const std::string& text) {
    parts.push_back(binary ? Call("to_utf8", {text}) : text);
  };
  const auto add_setting = [&](const char* tag) {
    if (!step.Expanded(tag).empty()) add_text(SqlText(step.Expanded(tag)));
  };
  // Two of Kettle's methods spell out NULL.
  const std::string& method = step.xml().Text("evaluationMethod");
  const bool spells = method.ends_with("STRINGS");
  std::string any = spells ? "true" : "false";
  add_setting("prefix");
  for (const Field& field : fields) {
    if (&field != fields.data()) add_setting("separator");
    if (field.type == Type::kBinary) {
      parts.push_back(SqlName(field.name));
    } else {
      const std::string text = method == "PENTAHO_STRINGS" ? Formatted(SqlName(field.name), field)
                                                           : JavaText(SqlName(field.name), field);
      add_text(spells ? Call("coalesce", {text, "'null'"}) : text);
    }
    any += " or " + SqlName(field.name) + " is not null";
  }
  add_setting("suffix");
  std::string joined = "binary ''";
  for (const std::string& part : parts) joined += " || " + Call("coalesce", {part, "binary ''"});
  if (!binary) joined = parts.empty() ? "''" : Call("concat", parts);
  return "case when " + any + " then " + joined + " end";
}

}  // namespace

Status TranslateCheckSum(Step& step) {
  static const std::map<std::string, int> digest_sizes = {
      {"md5", 16}, {"sha1", 20}, {"sha256", 32}, {"sha384", 48}, {"sha512", 64}};
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  Fields fields;
  for (const std::string& name : step.xml().Texts("fields/field/name")) {
    ARROW_ASSIGN_OR_RAISE(fields.emplace_back(), rows.Find(name));
  }
  const std::string bytes = ChecksumInput(step, fields.empty() ? rows.fields : fields);
  std::string method = LowerAscii(step.xml().Text("checksumtype"));
  std::erase_if(method, [](char c) { return c == '-' || c == '_'; });
  Computed sum{{.name = step.Expanded("resultfieldName"), .never_empty = true}};
  if (sum.field.name.empty()) return Status::Invalid("it has no <resultfieldName>; name the field");
  const std::string form = LowerAscii(step.xml().Text("resultType"));
  if (method == "crc32" || method == "adler32") {
    sum.field.type = Type::kInteger;
    sum.expr = Call(method, {bytes});
  } else if (!digest_sizes.contains(method)) {
    return Status::Invalid("<checksumtype> ", Quote(step.xml().Text("checksumtype")),
                           " is not supported");
  } else if (sum.expr = Call("digest", {bytes, SqlText(method)}); form == "binary") {
    sum.field.type = Type::kBinary;
    sum.field.length = digest_sizes.at(method);
  } else {
    if (form == "hexadecimal") step.RefuseFlag("compatibilityMode", "set it to N");
    sum.expr = Call("encode", {sum.expr, form == "hexadecimal" ? "'hex'" : "'decimal'"});
  }
  Append(step, rows, {sum});
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
