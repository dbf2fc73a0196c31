#include "runtime/transforms/script/engine.h"

#include <re2/re2.h>

#include <ctime>

#include "runtime/base/names.h"
#include "runtime/base/utf8.h"

// QuickJS has no setting for its time zone, so the linker sends its call of localtime_r here.
extern "C" std::tm* UtcTime(const std::time_t* time, std::tm* parts) asm("__wrap_localtime_r");
std::tm* UtcTime(const std::time_t* time, std::tm* parts) { return gmtime_r(time, parts); }

namespace tenon {

Result<std::unique_ptr<ScriptEngine>> ScriptEngine::Make(const Limits& limits) {
  std::unique_ptr<ScriptEngine> engine(new ScriptEngine(limits));
  engine->runtime_ = JS_NewRuntime();
  if (engine->runtime_ != nullptr) engine->context_ = JS_NewContext(engine->runtime_);
  if (engine->context_ == nullptr) return Status::OutOfMemory("there is no memory for a script");
  JS_SetContextOpaque(engine->context_, engine.get());
  JS_SetMemoryLimit(engine->runtime_, limits.memory_bytes);
  JS_SetInterruptHandler(
      engine->runtime_,
      [](JSRuntime* /*runtime*/, void* own) -> int {
        return static_cast<ScriptEngine*>(own)->MustStop();
      },
      engine.get());
  engine->Restart();
  return engine;
}

ScriptEngine::~ScriptEngine() {
  if (context_ != nullptr) JS_FreeContext(context_);
  if (runtime_ != nullptr) JS_FreeRuntime(runtime_);
}

ScriptEngine& ScriptEngine::Of(JSContext* context) {
  return *static_cast<ScriptEngine*>(JS_GetContextOpaque(context));
}

void ScriptEngine::Restart() {
  JS_UpdateStackTop(runtime_);
  deadline_ = std::chrono::steady_clock::now() + limits_.time;
}

bool ScriptEngine::MustStop() {
  if (limits_.cancelled != nullptr && *limits_.cancelled) {
    stopped_ = Status::Cancelled("the job was cancelled");
  } else if (std::chrono::steady_clock::now() > deadline_) {
    stopped_ = Status::IOError("the script took over ", limits_.time.count(),
                               " ms for one row; end its loop, or raise 'timeout_ms'");
  }
  return !stopped_.ok();
}

JSValue ScriptEngine::Stop(const std::string& message) {
  stopped_ = Status::IOError(message);
  JS_ThrowInternalError(context_, "stopped");
  JS_SetUncatchableException(context_, 1);
  return JS_EXCEPTION;
}

Result<ScriptValue> ScriptEngine::Compile(const std::string& code, const char* name) {
  return Own(JS_Eval(context_, code.c_str(), code.size(), name, JS_EVAL_FLAG_COMPILE_ONLY));
}

Result<ScriptValue> ScriptEngine::Run(const ScriptValue& compiled) {
  return Own(JS_EvalFunction(context_, JS_DupValue(context_, *compiled)));
}

Result<ScriptValue> ScriptEngine::Evaluate(const std::string& code, const char* name) {
  ARROW_ASSIGN_OR_RAISE(const ScriptValue compiled, Compile(code, name));
  return Run(compiled);
}

Result<ScriptValue> ScriptEngine::Own(JSValue value) {
  if (JS_IsException(value)) return TakeException();
  return ScriptValue(context_, value);
}

Result<std::string> ScriptEngine::TextOf(JSValue value) {
  size_t size = 0;
  const char* bytes = JS_ToCStringLen(context_, &size, value);
  if (bytes == nullptr) return TakeException();
  std::string text(bytes, size);
  JS_FreeCString(context_, bytes);
  if (IsUtf8(text)) return text;
  return Status::Invalid("a text has half of a character; cut it between characters");
}

Status ScriptEngine::TakeException() {
  static const RE2 frame(R"(\b(code|start|end):(\d+))");
  const ScriptValue thrown(context_, JS_GetException(context_));
  const auto spelt = [&](JSValue value) {
    const char* bytes = JS_ToCString(context_, value);
    const std::string text = bytes != nullptr && IsUtf8(bytes) ? bytes : "an error";
    JS_FreeCString(context_, bytes);
    return text;
  };
  if (!stopped_.ok()) return stopped_;
  const std::string cause = spelt(*thrown);
  // With no room even for the error, QuickJS throws null.
  if (JS_IsNull(*thrown) || cause == "InternalError: out of memory") {
    return Status::IOError("the script needs over ", FormatBytes(limits_.memory_bytes),
                           "; have it keep less, or raise 'memory_mib' and --memory");
  }
  const ScriptValue stack(context_, JS_IsError(context_, *thrown) != 0
                                        ? JS_GetPropertyStr(context_, *thrown, "stack")
                                        : JS_UNDEFINED);
  std::string name;
  std::string line;
  if (!RE2::PartialMatch(spelt(*stack), frame, &name, &line)) return Status::Invalid(cause);
  return Status::Invalid("line ", line, " of its ", name, ": ", cause);
}

int64_t ScriptEngine::used_bytes() const {
  JSMemoryUsage usage;
  JS_ComputeMemoryUsage(runtime_, &usage);
  return usage.malloc_size;
}

}  // namespace tenon
