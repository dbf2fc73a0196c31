#include "runtime/values/loosen.h"

#include <arrow/type.h>

#include <utility>

#include "runtime/values/columns.h"
#include "runtime/values/types.h"
#include "runtime/values/unicode.h"

namespace tenon {
namespace {

void AppendSqueezed(std::string& out, std::string_view text) {
  const size_t before = out.size();
  for (bool gap = false; !text.empty();) {
    const std::string_view from = text;
    if (IsSpace(TakeCharacter(text))) {
      gap = out.size() > before;
      continue;
    }
    if (std::exchange(gap, false)) out += ' ';
    out += from.substr(0, from.size() - text.size());
  }
}

/// The zero of 0 or 0.5 stays.
void AppendWithoutZeros(std::string& out, std::string_view text) {
  if (text.starts_with('-')) {
    out += '-';
    text.remove_prefix(1);
  }
  while (text.size() > 1 && text[0] == '0') {
    if (std::string_view rest = text.substr(1); !IsLetterOrDigit(TakeCharacter(rest))) break;
    text.remove_prefix(1);
  }
  out += text;
}

}  // namespace

void AppendLoosened(std::string& out, std::string_view text, Ignored ignored) {
  using Append = void (*)(std::string&, std::string_view);
  constexpr std::pair<Ignored, Append> kSteps[] = {{kIgnoreCase, AppendFolded},
                                                   {kIgnoreAccents, AppendUnaccented},
                                                   {kIgnoreBlanks, AppendSqueezed},
                                                   {kIgnoreZeros, AppendWithoutZeros}};
  std::string so_far;
  for (const auto& [way, append] : kSteps) {
    if ((ignored & way) == 0) continue;
    std::string next;
    append(next, text);
    text = so_far = std::move(next);
  }
  out += text;
}

Result<Column> Loosen(const Column& column, Ignored ignored) {
  if (KindOf(*PlainType(column->type())) != Kind::kText) return column;
  ARROW_ASSIGN_OR_RAISE(const Column plain, Plain(column));
  const Values<std::string_view> texts(*plain);
  return MakeTextColumn(arrow::utf8(), Validity(*plain), [&](int64_t row, std::string& out) {
    AppendLoosened(out, texts[row], ignored);
  });
}

}  // namespace tenon
