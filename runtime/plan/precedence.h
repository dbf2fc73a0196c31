#pragma once

#include <vector>

#include "tenon/v1/pipeline.pb.h"

namespace tenon {

/// Which transforms of a pipeline come before which, by their places in it. It passes over unknown
/// names and bears with cycles, which binding reports.
class Precedence {
 public:
  /// Starts with what inputs and `after` say.
  explicit Precedence(const v1::Pipeline& pipeline);

  bool Before(int earlier, int later) const { return Reached(later)[earlier] != kNot; }
  bool Ordered(int a, int b) const { return a == b || Before(a, b) || Before(b, a); }

  /// Whether an `after` lies on some way from one to the other.
  bool Awaited(int earlier, int later) const { return Reached(later)[earlier] == kByAfter; }

  /// Whether no transform takes its rows.
  bool IsLeaf(int transform) const { return !read_[transform]; }

  /// Puts two in this order unless they have one. Gives whether it did.
  bool Prefer(int earlier, int later);

  /// Those that Prefer has put just before a transform.
  const std::vector<int>& preferred(int later) const { return edges_[later].preferred; }

 private:
  enum Way : char { kNot, kOtherwise, kByAfter };

  struct Edges {
    std::vector<int> inputs;
    std::vector<int> after;
    std::vector<int> preferred;
  };

  /// How each transform leads to `later`.
  std::vector<Way> Reached(int later) const;

  std::vector<Edges> edges_;
  std::vector<bool> read_;
};

}  // namespace tenon
