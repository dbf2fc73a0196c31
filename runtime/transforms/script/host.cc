#include "runtime/transforms/script/host.h"

#include <unicode/smpdtfmt.h>

#include <array>
#include <cstdio>

#include "runtime/base/names.h"
#include "runtime/values/number_pattern.h"
#include "runtime/values/parse.h"
#include "runtime/values/time_pattern.h"

namespace tenon {
namespace {

/// A value, and for the patterns their text, decimal mark and thousands separator.
using Texts = std::array<std::string, 4>;

JSValue Give(JSContext* context, const std::string& text) {
  return JS_NewStringLen(context, text.data(), text.size());
}

Status Misfit(const Texts& texts) {
  return Status::Invalid(Quote(texts[0]), " does not fit the format ", Quote(texts[1]));
}

Result<NumberPattern> NumberPatternOf(const Texts& texts) {
  return NumberPattern::Compile(texts[1],
                                {.decimal = texts[2], .thousands = texts[3], .lenient = true});
}

Result<JSValue> SpellTime(JSContext* context, const Texts& texts) {
  ARROW_ASSIGN_OR_RAISE(const TimePattern pattern, TimePattern::Compile(texts[1], false));
  const std::optional<int64_t> millis = ParseInteger(texts[0]);
  if (!millis) return Misfit(texts);
  std::string text;
  pattern.Append(*millis * 1000, text);
  return Give(context, text);
}

/// Spells a month's or a day's name in the language of the third text.
Result<JSValue> SpellName(JSContext* context, const Texts& texts) {
  UErrorCode error = U_ZERO_ERROR;
  const icu::Locale locale(texts[2].c_str());
  icu::SimpleDateFormat format(icu::UnicodeString::fromUTF8(texts[1]), locale, error);
  if (U_FAILURE(error) != 0 || *locale.getISO3Language() == '\0') {
    return ScriptEngine::Of(context).Stop("the locale " + Quote(texts[2]) + " is unknown");
  }
  format.setTimeZone(*icu::TimeZone::getGMT());
  icu::UnicodeString name;
  std::string text;
  return Give(context, format.format(ParseDouble(texts[0]).value_or(0), name).toUTF8String(text));
}

Result<JSValue> ReadTime(JSContext* context, const Texts& texts) {
  ARROW_ASSIGN_OR_RAISE(const TimePattern pattern, TimePattern::Compile(texts[1], true));
  const std::optional<int64_t> micros = pattern.Read(texts[0]);
  if (!micros) return Misfit(texts);
  return JS_NewDate(context, static_cast<double>(*micros) / 1000);
}

Result<JSValue> SpellDouble(JSContext* context, const Texts& texts) {
  ARROW_ASSIGN_OR_RAISE(const NumberPattern pattern, NumberPatternOf(texts));
  const std::optional<double> number = ParseDouble(texts[0]);
  if (!number || std::isnan(*number)) return Misfit(texts);
  std::string text;
  pattern.AppendDouble(*number, text);
  return Give(context, text);
}

Result<JSValue> ReadDouble(JSContext* context, const Texts& texts) {
  ARROW_ASSIGN_OR_RAISE(const NumberPattern pattern, NumberPatternOf(texts));
  const std::optional<double> number = pattern.ReadDouble(texts[0]);
  if (!number) return Misfit(texts);
  return JS_NewFloat64(context, *number);
}

Result<JSValue> Log(JSContext* /*context*/, const Texts& texts) {
  std::fputs((texts[1] + ": " + Quote(texts[0]) + "\n").c_str(), stderr);
  return JS_UNDEFINED;
}

Result<JSValue> Stop(JSContext* context, const Texts& texts) {
  return ScriptEngine::Of(context).Stop(texts[0]);
}

template <Result<JSValue> (*kFunction)(JSContext*, const Texts&)>
JSValue OnTexts(JSContext* context, JSValue /*self*/, int count, JSValue* arguments) {
  Texts texts;
  Status status;
  for (int i = 0; i < std::min<int>(count, texts.size()) && status.ok(); ++i) {
    status = ScriptEngine::Of(context).TextOf(arguments[i]).Value(&texts[i]);
  }
  const Result<JSValue> value = status.ok() ? kFunction(context, texts) : status;
  return value.ok() ? *value : JS_ThrowRangeError(context, "%s", value.status().message().c_str());
}

}  // namespace

Result<ScriptValue> MakeHost(ScriptEngine& engine) {
  constexpr std::pair<const char*, JSCFunction*> kFunctions[] = {
      {"spellTime", OnTexts<SpellTime>},
      {"spellName", OnTexts<SpellName>},
      {"readTime", OnTexts<ReadTime>},
      {"spellNumber", OnTexts<SpellDouble>},
      {"readNumber", OnTexts<ReadDouble>},
      {"log", OnTexts<Log>},
      {"stop", OnTexts<Stop>}};
  JSContext* context = engine.context();
  ARROW_ASSIGN_OR_RAISE(ScriptValue host, engine.Own(JS_NewObject(context)));
  for (const auto& [name, function] : kFunctions) {
    JS_SetPropertyStr(context, *host, name, JS_NewCFunction(context, function, name, 0));
  }
  return host;
}

}  // namespace tenon
