#pragma once

#include <caf/actor.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "actors/work.h"

/// Every message that passes between actors. None leaves the process.
namespace tenon::message {

/// How a call on another actor's thread went. A task that unwraps it crashes if the call threw.
class Outcome {
 public:
  static Outcome Of(const std::function<Status()>& call) {
    Outcome outcome;
    try {
      outcome.status_ = call();
    } catch (...) {
      outcome.thrown_ = std::current_exception();
    }
    return outcome;
  }

  bool ok() const { return status_.ok() && !thrown_; }

  Status Unwrap() const {
    if (thrown_) std::rethrow_exception(thrown_);
    return status_;
  }

 private:
  Status status_;
  std::exception_ptr thrown_;
};

/// One task's input, as an I/O actor reads it. Only that actor touches it.
struct Feed {
  /// Null once the input has ended.
  std::shared_ptr<Work> work;
  int64_t credit = 0;
};

// clang-format off

/// Host to supervisor: run this when its turn comes.
struct Run { std::shared_ptr<Work> work; };

/// Host to supervisor, and on to the task: this is cancelled, so it need wait for nothing.
struct Cancel { std::shared_ptr<Work> work; };

/// Host to supervisor: cancel everything, and quit once it has ended.
struct Shutdown {};

/// Host to a chore actor: call this.
struct Chore { std::function<void()> call; };

/// Task to itself: do the next thing, which is at most one batch.
struct Advance {};

/// Task to supervisor, and on to the cache's actor: tell `task` when this is built.
struct NeedCache { CacheOrder order; caf::actor task; };

/// Cache actor to supervisor, and on to every task that waits: the build has ended.
struct CacheBuilt { std::string key; Outcome outcome; };

/// Task to I/O actor: read this many more bytes.
struct Credit { std::shared_ptr<Feed> feed; int64_t bytes = 0; };

/// I/O actor to task: a batch, and the credit that it took.
struct Rows { int port = 0; Batch batch; int64_t bytes = 0; };

/// I/O actor to task: Read has returned for the last time.
struct InputEnded { Outcome outcome; };

// clang-format on

}  // namespace tenon::message

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(tenon::message::Run)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(tenon::message::Cancel)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(tenon::message::Shutdown)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(tenon::message::Chore)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(tenon::message::Advance)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(tenon::message::NeedCache)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(tenon::message::CacheBuilt)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(tenon::message::Credit)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(tenon::message::Rows)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(tenon::message::InputEnded)
