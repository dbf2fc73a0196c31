#pragma once

#include <arrow/io/interfaces.h>

#include <functional>
#include <string_view>
#include <utility>

#include "runtime/base/status.h"

namespace tenon {

/// Lets Arrow's writers hand their bytes to a function.
class CallbackStream final : public arrow::io::OutputStream {
 public:
  using Callback = std::function<Status(std::string_view)>;

  /// `position` is where in a file the writer should believe that it starts.
  explicit CallbackStream(Callback callback, int64_t position = 0)
      : callback_(std::move(callback)), position_(position) {}

  using OutputStream::Write;
  Status Write(const void* data, int64_t size) override {
    position_ += size;
    return callback_({static_cast<const char*>(data), static_cast<size_t>(size)});
  }

  Result<int64_t> Tell() const override { return position_; }
  Status Close() override { return Status::OK(); }
  bool closed() const override { return false; }

 private:
  Callback callback_;
  int64_t position_;
};

}  // namespace tenon
