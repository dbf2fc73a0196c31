#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <utility>
#include <vector>

namespace tenon {

/// Keeps the shipped caches of stages that run at the same time within a worker's memory.
///
/// First come, first served, and a stage that is alone is let in whatever its size. A stage holds
/// its ticket only while it can run, so none that is let in ever waits for one that is not.
class Admission {
  struct Request {
    std::string job;
    int64_t bytes = 0;
    bool granted = false;
  };

 public:
  /// A place in the queue, and later the memory. Either is given up when this goes.
  class Ticket {
   public:
    Ticket(Admission& admission, std::string job, int64_t bytes);
    ~Ticket();
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

    bool granted() const { return request_->granted; }

   private:
    Admission& admission_;
    std::list<Request>::iterator request_;
  };

  /// Grants the tickets that now fit in `limit` bytes, and gives the ids of their jobs.
  std::vector<std::string> Grant(int64_t limit);

  bool has_queue() const { return !waiting_.empty(); }

 private:
  std::list<Request> waiting_;
  std::list<Request> granted_;
  int64_t granted_bytes_ = 0;
};

}  // namespace tenon
