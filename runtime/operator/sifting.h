#pragma once

#include "runtime/operator/context.h"
#include "runtime/operator/transform.h"
#include "runtime/sieve/sieve.h"

namespace tenon {

/// Hands on the rows that pass a sieve, and counts the others as skipped.
class Sifting final : public Output {
 public:
  Sifting(Sieve& sieve, Counters& counters, Output& out)
      : sieve_(sieve), counters_(counters), out_(out) {}

  Status Emit(int port, Batch batch) override {
    if (port != kMainPort || batch.rows == 0) return out_.Emit(port, std::move(batch));
    ARROW_ASSIGN_OR_RAISE(Batch passed, sieve_.Sift(batch));
    counters_.Count(Effect::kSkippedRows, batch.rows - passed.rows);
    return passed.rows == 0 ? Status::OK() : out_.Emit(std::move(passed));
  }

 private:
  Sieve& sieve_;
  Counters& counters_;
  Output& out_;
};

}  // namespace tenon
