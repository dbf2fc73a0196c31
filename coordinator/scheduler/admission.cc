#include "coordinator/scheduler/admission.h"

namespace tenon {

Admission::Ticket::Ticket(Admission& admission, std::string job, int64_t bytes)
    : admission_(admission),
      request_(admission.waiting_.insert(admission.waiting_.end(), {std::move(job), bytes})) {}

Admission::Ticket::~Ticket() {
  if (granted()) admission_.granted_bytes_ -= request_->bytes;
  (granted() ? admission_.granted_ : admission_.waiting_).erase(request_);
}

std::vector<std::string> Admission::Grant(int64_t limit) {
  std::vector<std::string> jobs;
  while (has_queue() && (granted_.empty() || waiting_.front().bytes <= limit - granted_bytes_)) {
    Request& request = waiting_.front();
    request.granted = true;
    granted_bytes_ += request.bytes;
    jobs.push_back(request.job);
    granted_.splice(granted_.end(), waiting_, waiting_.begin());
  }
  return jobs;
}

}  // namespace tenon
