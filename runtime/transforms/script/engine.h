#pragma once

#include <quickjs/quickjs.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/base/status.h"

namespace tenon {

/// Owns a value of a ScriptEngine, and must not outlive that.
class ScriptValue {
 public:
  ScriptValue() = default;
  ScriptValue(JSContext* context, JSValue value) : context_(context), value_(value) {}
  ScriptValue(ScriptValue&& other) noexcept { *this = std::move(other); }
  ScriptValue& operator=(ScriptValue&& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(value_, other.value_);
    return *this;
  }
  ~ScriptValue() { JS_FreeValue(context_, value_); }

  JSValue operator*() const { return value_; }

 private:
  JSContext* context_ = nullptr;
  JSValue value_ = JS_UNDEFINED;
};

/// A QuickJS interpreter with the language's own objects, and so no way to files or the network.
/// For one thread at a time.
///
/// What a script throws is Invalid. A limit that it runs into is an IOError, which it cannot catch.
class ScriptEngine {
 public:
  struct Limits {
    int64_t memory_bytes = 0;
    std::chrono::milliseconds time{};

    /// May be null.
    const std::atomic<bool>* cancelled = nullptr;
  };

  static Result<std::unique_ptr<ScriptEngine>> Make(const Limits& limits);
  ScriptEngine(const ScriptEngine&) = delete;
  ~ScriptEngine();

  static ScriptEngine& Of(JSContext* context);
  JSContext* context() const { return context_; }

  /// Starts the time limit anew, on this thread. Call it before each piece of work.
  void Restart();

  /// Errors give a line of the code that is called `name`, unless that is empty.
  Result<ScriptValue> Compile(const std::string& code, const char* name);
  Result<ScriptValue> Run(const ScriptValue& compiled);
  Result<ScriptValue> Evaluate(const std::string& code, const char* name);

  /// Takes what a call of QuickJS gave, which may be an exception.
  Result<ScriptValue> Own(JSValue value);

  /// Gives a value as String() does.
  Result<std::string> TextOf(JSValue value);

  /// For a native function: ends the script with an error that it cannot catch.
  JSValue Stop(const std::string& message);

  int64_t used_bytes() const;

 private:
  explicit ScriptEngine(const Limits& limits) : limits_(limits) {}

  bool MustStop();
  Status TakeException();

  const Limits limits_;
  JSRuntime* runtime_ = nullptr;
  JSContext* context_ = nullptr;
  std::chrono::steady_clock::time_point deadline_;
  Status stopped_;
};

}  // namespace tenon
