#pragma once

#include <utility>

#include "runtime/transform/operator.h"

namespace tenon {

/// A kByKey operator whose streamed port cannot spread in general, but can in a lone process on a
/// guess about its rows. The planner may then broadcast, but never spreads a bucket.
///
/// A task that finds the guess wrong gives NeedsSurvey. Later steps may have seen wrong rows by
/// then, so the planner takes a guess only where all that the job does can be undone, and any
/// failure of those steps counts as a wrong guess too. The job starts over, and the operator's
/// survey must rule the guess out.
class GuessingOperator : public Operator {
 public:
  GuessingOperator(Traits traits, bool guesses) : Operator(std::move(traits)), guesses_(guesses) {}

  /// Whether `op` is one of these, and offers its guess.
  static bool Guesses(const Operator& op) {
    const auto* guessing = dynamic_cast<const GuessingOperator*>(&op);
    return guessing != nullptr && guessing->guesses_;
  }

 private:
  bool guesses_;
};

}  // namespace tenon
