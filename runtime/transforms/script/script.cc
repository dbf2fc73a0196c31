#include "runtime/transforms/script/script.h"

#include <arrow/type.h>
#include <re2/re2.h>

#include <cmath>
#include <format>

#include "runtime/base/names.h"
#include "runtime/transforms/script/host.h"
#include "runtime/transforms/steps/row_maker.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/inferred.h"
#include "runtime/values/types.h"
#include "tenon/v1/steps.pb.h"

namespace tenon {

// prelude.js and hop.js.
std::string_view ScriptPrelude();
std::string_view HopFunctions();

namespace {

ScriptEngine::Limits LimitsOf(const v1::Script& options) {
  constexpr uint32_t kUsualMib = 64;
  constexpr uint32_t kUsualMs = 10'000;
  return {
      .memory_bytes = int64_t{options.memory_mib() > 0 ? options.memory_mib() : kUsualMib} << 20,
      .time =
          std::chrono::milliseconds(options.timeout_ms() > 0 ? options.timeout_ms() : kUsualMs)};
}

/// What is compiled for the rows. The code's lines keep their numbers.
std::string ProgramOf(const v1::Script& options) {
  if (options.has_hop()) return options.code();
  return "(function (row) { 'use strict'; " + options.code() + "\n})";
}

/// The columns that the code names; or all, if it could reach one without its name.
std::vector<int> ColumnsInReach(const v1::Script& options, const arrow::Schema& input) {
  static const RE2 by_name(R"re(\brow\s*(\.|\[\s*("[^"\\]*"|'[^'\\]*')\s*\]))re");
  std::string rest = options.code();
  RE2::GlobalReplace(&rest, by_name, "");
  const bool all = !options.has_hop() && RE2::PartialMatch(rest, R"(\b(row|arguments|eval)\b)");
  const std::string text = options.code() + options.start() + options.hop().end();
  std::vector<int> columns;
  for (int i = 0; i < input.num_fields(); ++i) {
    if (all || text.find(input.field(i)->name()) != std::string::npos) columns.push_back(i);
  }
  return columns;
}

/// Gives a column as booleans, 64-bit integers, doubles, timestamps or text.
Result<Column> ForScript(const Column& column) {
  const Kind kind = KindOf(*column->type());
  if (kind == Kind::kBoolean) return Plain(column);
  if (IsTime(kind)) return Cast(column, TimestampType(IsZoned(*column->type())));
  if (kind == Kind::kInteger) return Cast(column, arrow::int64());
  return IsNumber(kind) ? Cast(column, arrow::float64()) : FormatColumn(column);
}

JSValue ValueAt(JSContext* context, const arrow::Array& column, int64_t row) {
  constexpr int64_t kMostExact = int64_t{1} << 53;
  if (column.IsNull(row)) return JS_NULL;
  switch (column.type_id()) {
    case arrow::Type::BOOL:
      return JS_NewBool(context, Values<bool>(column)[row]);
    case arrow::Type::INT64: {
      const int64_t value = Values<int64_t>(column)[row];
      return value >= -kMostExact && value <= kMostExact ? JS_NewInt64(context, value)
                                                         : JS_NewBigInt64(context, value);
    }
    case arrow::Type::DOUBLE:
      return JS_NewFloat64(context, Values<double>(column)[row]);
    case arrow::Type::TIMESTAMP: {
      const int64_t micros = Values<int64_t>(column)[row];
      const int64_t millis = micros / 1000 - (micros % 1000 < 0 ? 1 : 0);
      return JS_NewDate(context, static_cast<double>(millis));
    }
    default: {
      const std::string_view text = Values<std::string_view>(column)[row];
      return JS_NewStringLen(context, text.data(), text.size());
    }
  }
}

class Script final : public RowMaking {
 public:
  Script(const v1::Script& given, const Input& input, arrow::FieldVector made, std::string own_name)
      : RowMaking({.shape = KeepsState(given) ? Shape::kOneTask : Shape::kRowByRow,
                   .uses_order = KeepsState(given)},
                  input.schema, std::move(made), ColumnsInReach(given, *input.schema)),
        options(given),
        name(std::move(own_name)) {}

  static bool KeepsState(const v1::Script& options) {
    return options.has_hop() || !options.start().empty();
  }

  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const override;

  const v1::Script options;
  const std::string name;
};

class Interpreter final : public RowMaker {
 public:
  Interpreter(const Script& script, std::unique_ptr<ScriptEngine> engine, Context& context)
      : RowMaker(script),
        script_(script),
        engine_(std::move(engine)),
        js_(engine_->context()),
        memory_(context.memory()) {}

  Status Load(const Context& context) {
    // A task that runs again must give the same rows.
    const auto now = std::chrono::floor<std::chrono::milliseconds>(context.job.started_at);
    const size_t seed = std::hash<std::string>()(
        std::format("{} {} {}", context.job.id, context.task, script_.name));
    ARROW_ASSIGN_OR_RAISE(
        no_column_,
        engine_->Evaluate(
            std::format("{}({}, {}, {}, {})", ScriptPrelude(), now.time_since_epoch().count(),
                        static_cast<uint32_t>(seed), !Script::KeepsState(script_.options),
                        LimitsOf(script_.options).memory_bytes / sizeof(JSValue)),
            ""));
    global_ = ScriptValue(js_, JS_GetGlobalObject(js_));
    date_class_ = JS_GetClassID(*ScriptValue(js_, JS_NewDate(js_, 0)));
    ARROW_ASSIGN_OR_RAISE(program_, engine_->Compile(ProgramOf(script_.options), "code"));
    if (!script_.options.has_hop()) return engine_->Run(program_).Value(&program_);
    ARROW_ASSIGN_OR_RAISE(const ScriptValue install,
                          engine_->Evaluate(std::string(HopFunctions()), ""));
    ARROW_ASSIGN_OR_RAISE(const ScriptValue host, MakeHost(*engine_));
    return Call(install, host).status();
  }

 private:
  Result<ScriptValue> Call(const ScriptValue& function, const ScriptValue& argument) {
    JSValue value = *argument;
    return engine_->Own(JS_Call(js_, *function, JS_UNDEFINED, 1, &value));
  }

  Status Open(const Batch& batch) override {
    memory_.Resize(engine_->used_bytes());
    columns_.clear();
    for (const int column : script_.read()) {
      ARROW_ASSIGN_OR_RAISE(columns_.emplace_back(), ForScript(batch.columns[column]));
    }
    return Status::OK();
  }

  Status Make(int64_t row) override {
    engine_->Restart();
    ARROW_ASSIGN_OR_RAISE(
        const ScriptValue object,
        engine_->Own(script_.options.has_hop() ? JS_DupValue(js_, *global_)
                                               : JS_NewObjectProto(js_, *no_column_)));
    for (size_t i = 0; i < columns_.size(); ++i) {
      const JSValue value = ValueAt(js_, *columns_[i], row);
      const char* name = NameOf(i).c_str();
      // A script's own variable cannot be defined anew, and a row's prototype takes no value.
      const int set = JS_IsException(value) != 0 ? -1
                      : script_.options.has_hop()
                          ? JS_SetPropertyStr(js_, *object, name, value)
                          : JS_DefinePropertyValueStr(js_, *object, name, value, JS_PROP_C_W_E);
      if (set < 0) return engine_->Own(JS_EXCEPTION).status();
    }
    if (!std::exchange(started_, true)) {
      const Status start = engine_->Evaluate(script_.options.start(), "start").status();
      // No row is to blame.
      if (!start.ok()) return start.IsInvalid() ? Status::IOError(start.message()) : start;
    }
    Result<ScriptValue> result =
        script_.options.has_hop() ? engine_->Run(program_) : Call(program_, object);
    if (result.ok()) return AddRows(*result);
    return result.status().WithMessage(result.status().message(), Describe(row));
  }

  Status End() override {
    if (!started_ || script_.options.hop().end().empty()) return Status::OK();
    engine_->Restart();
    ARROW_ASSIGN_OR_RAISE(const ScriptValue result,
                          engine_->Evaluate(script_.options.hop().end(), "end"));
    return AddRows(result);
  }

  const std::string& NameOf(size_t column) const {
    return script_.input().field(script_.read()[column])->name();
  }

  std::string Describe(int64_t row) const {
    constexpr size_t kMostShown = 8;
    std::string text;
    for (size_t i = 0; i < std::min(columns_.size(), kMostShown); ++i) {
      text.append(i == 0 ? ", with " : ", ").append(NameOf(i)).append(" = ");
      text += DescribeValue(*columns_[i], row);
    }
    return text;
  }

  Status AddRows(const ScriptValue& result) {
    if (JS_IsArray(js_, *result) <= 0) return AddRow(result);
    ARROW_ASSIGN_OR_RAISE(const ScriptValue length,
                          engine_->Own(JS_GetPropertyStr(js_, *result, "length")));
    uint32_t count = 0;
    JS_ToUint32(js_, &count, *length);
    for (uint32_t i = 0; i < count; ++i) {
      ARROW_ASSIGN_OR_RAISE(const ScriptValue item,
                            engine_->Own(JS_GetPropertyUint32(js_, *result, i)));
      ARROW_RETURN_NOT_OK(AddRow(item));
    }
    return Status::OK();
  }

  Status AddRow(const ScriptValue& object) {
    if (JS_IsObject(*object) == 0) {
      return Status::Invalid(
          "the code gave no object; return one with the columns, or [] for none");
    }
    MadeCells cells;
    cells.reserve(script_.made().size());
    for (const auto& field : script_.made()) {
      ARROW_ASSIGN_OR_RAISE(const ScriptValue value,
                            engine_->Own(JS_GetPropertyStr(js_, *object, field->name().c_str())));
      std::optional<std::string>& cell = cells.emplace_back();
      if (JS_IsNull(*value) != 0) continue;
      Result<std::string> text = Spell(*value, *field->type());
      if (!text.ok()) return Prefix("column " + Quote(field->name()), text.status());
      cell = *std::move(text);
    }
    return Add(std::move(cells));
  }

  /// Gives a value in the text form that its column's type reads.
  Result<std::string> Spell(JSValue value, const arrow::DataType& type) {
    constexpr double kMsPerDay = 86'400'000;
    if (JS_IsUndefined(value) != 0)
      return Status::Invalid("it is undefined; give a value, or null");
    const bool is_date = JS_IsObject(value) != 0 && JS_GetClassID(value) == date_class_;
    if (HoldsJson(type) || (JS_IsObject(value) != 0 && !is_date)) {
      ARROW_ASSIGN_OR_RAISE(const ScriptValue json,
                            engine_->Own(JS_JSONStringify(js_, value, JS_UNDEFINED, JS_UNDEFINED)));
      if (JS_IsString(*json) == 0) return Status::Invalid("it is a function; give a value");
      return engine_->TextOf(*json);
    }
    if (!is_date) return engine_->TextOf(value);
    double millis = 0;
    if (JS_ToFloat64(js_, &millis, value) < 0) return engine_->Own(JS_EXCEPTION).status();
    if (!std::isfinite(millis)) return Status::Invalid("its Date is invalid; give null for none");
    std::array<char, kMaxFormatted> text{};
    return std::string(
        text.data(),
        KindOf(type) == Kind::kDate
            ? FormatDate(static_cast<int32_t>(std::floor(millis / kMsPerDay)), text.data())
            : FormatTimestamp(static_cast<int64_t>(millis), 1000, IsZoned(type), text.data()));
  }

  const Script& script_;
  const std::unique_ptr<ScriptEngine> engine_;
  JSContext* const js_;
  Reservation memory_;
  ScriptValue global_;
  ScriptValue program_;

  /// The prototype of rows.
  ScriptValue no_column_;
  JSClassID date_class_ = 0;
  std::vector<Column> columns_;
  bool started_ = false;
};

Result<std::unique_ptr<Transform>> Script::Start(const Step& /*step*/, Context& context) const {
  ScriptEngine::Limits limits = LimitsOf(options);
  limits.memory_bytes = std::min(limits.memory_bytes, context.memory().limit());
  limits.cancelled = &context.cancelled;
  ARROW_ASSIGN_OR_RAISE(auto engine, ScriptEngine::Make(limits));
  auto interpreter = std::make_unique<Interpreter>(*this, std::move(engine), context);
  ARROW_RETURN_NOT_OK(interpreter->Load(context));
  return interpreter;
}

}  // namespace

Status CheckScriptSyntax(const v1::Script& options) {
  ARROW_ASSIGN_OR_RAISE(const auto engine, ScriptEngine::Make(LimitsOf({})));
  ARROW_RETURN_NOT_OK(engine->Compile(options.start(), "start"));
  ARROW_RETURN_NOT_OK(engine->Compile(ProgramOf(options), "code"));
  return engine->Compile(options.hop().end(), "end").status();
}

Result<OperatorPtr> BindScript(const v1::Script& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  if (options.code().empty()) return Status::Invalid("'code' is missing; give the JavaScript");
  arrow::FieldVector made;
  for (const v1::ColumnType& column : options.columns()) {
    const std::string subject = "column " + Quote(column.name());
    if (column.type().empty() || !column.format().empty() || column.has_pattern()) {
      return Status::Invalid(subject, ": give it a 'type', and no 'format' or 'pattern'");
    }
    const Result<TypePtr> type = ParseType(column.type());
    ARROW_RETURN_NOT_OK(Prefix(subject, type.status()));
    made.push_back(arrow::field(column.name(), *type));
  }
  ARROW_RETURN_NOT_OK(RowMaking::CheckNames(made));
  ARROW_RETURN_NOT_OK(CheckScriptSyntax(options));
  return std::make_unique<Script>(options, input, std::move(made), binding.name());
}

}  // namespace tenon
