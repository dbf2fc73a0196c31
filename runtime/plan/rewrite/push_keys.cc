#include <arrow/type.h>

#include <algorithm>

#include "runtime/plan/rewrite/rules.h"

namespace tenon {
namespace {

/// What a test is taken to leave of the rows. Only measured sizes decide whether a filter is used.
constexpr double kTestedShare = 0.25;

struct Guess {
  double rows = 0;
  bool tested = false;
};

class KeyPush {
 public:
  KeyPush(Descent& descent, int64_t small, std::vector<KeyTest>& key_tests)
      : descent_(descent), nodes_(descent.nodes), small_(small), key_tests_(key_tests) {}

  /// Has the side that seems smaller give its keys, unless one already does.
  void Choose(int node, const std::vector<Latitude::Pairing>& pairings) {
    Refresh(node);
    const auto rows = [&](const Latitude::Pairing& pairing) {
      return GuessOf(node, pairing.from).rows;
    };
    int giver = Giver(node);
    if (giver < 0) {
      auto best = pairings.begin();
      for (auto pairing = best; pairing != pairings.end(); ++pairing) {
        if (rows(*pairing) <= rows(*best)) best = pairing;
      }
      giver = best->from;
    }
    const Guess from = GuessOf(node, giver);
    for (const Latitude::Pairing& pairing : pairings) {
      if (pairing.from == giver && from.rows <= GuessOf(node, pairing.to).rows) {
        Push({node, pairing}, from);
      }
    }
  }

  void Push(const PartnerTest& test) {
    Refresh(test.node);
    const Guess from = GuessOf(test.node, test.pairing.from);
    if (from.rows <= GuessOf(test.node, test.pairing.to).rows) Push(test, {from.rows, true});
  }

 private:
  int Giver(int node) const {
    const auto found = std::ranges::find(key_tests_, node, &KeyTest::join);
    return found == key_tests_.end() ? -1 : found->port;
  }

  /// Guesses anew up to a node, since tests have been added.
  void Refresh(int end) {
    guesses_.clear();
    for (int node = 0; node < end; ++node) {
      const Node& own = nodes_[node];
      Guess guess{static_cast<double>(own.estimated_rows),
                  !own.early_tests.empty() || !own.key_tests.empty() ||
                      (own.traits().latitude.filters && !own.demand.tested)};
      const bool tests = guess.tested;
      for (int port = 0; port < std::ssize(own.inputs); ++port) {
        const Guess input = GuessOf(node, port);
        guess = {std::max(guess.rows, input.rows), guess.tested || input.tested};
      }
      if (tests) guess.rows *= kTestedShare;
      if (own.traits().has_partial) guess.rows *= kTestedShare * kTestedShare;
      guesses_.push_back(guess);
    }
  }

  Guess GuessOf(int node, int port) const {
    Guess all;
    for (const OutputRef& source : nodes_[node].inputs[port].sources) {
      all = {all.rows + guesses_[source.node].rows, all.tested || guesses_[source.node].tested};
    }
    return all;
  }

  void Push(const PartnerTest& test, Guess from) {
    const KeySpec& key = nodes_[test.node].traits().ports[test.pairing.to].key;
    Descent::Path path = test.path;
    for (int position = 0; position < std::ssize(key); ++position) {
      const Descent::Visitor visit = [&](int node, const Places& places) {
        if (places[0] < 0) return;
        Node& target = nodes_[node];
        for (const auto& [port, columns] : target.traits().latitude.passages) {
          descent_.Enter(node, port, Chained(places, columns), path, visit);
        }
        const auto rows = static_cast<double>(target.estimated_rows);
        const bool pays =
            from.tested ? from.rows < rows
                        : target.estimated_rows > small_ && from.rows * KeyTest::kLeastGain <= rows;
        if (!target.inputs.empty() || !pays) return;
        target.key_tests.push_back(static_cast<int>(key_tests_.size()));
        key_tests_.push_back({test.node, test.pairing.from, test.pairing.to, position,
                              test.condition, node, places[0],
                              /*adjacent=*/path.size() == test.path.size() + 1});
        descent_.NoteThinning(path, node, test.condition.always() ? test.node : -1);
      };
      descent_.Enter(test.node, test.pairing.to, {key[position].column}, path, visit);
    }
  }

  Descent& descent_;
  std::vector<Node>& nodes_;
  const int64_t small_;
  std::vector<KeyTest>& key_tests_;
  std::vector<Guess> guesses_;
};

}  // namespace

void PushKeys(Descent& descent, const std::vector<PartnerTest>& tests, int64_t small,
              std::vector<KeyTest>& key_tests) {
  const auto is_large = [&](const Node& node) { return node.estimated_rows > small; };
  if (std::ranges::none_of(descent.nodes, is_large)) return;
  KeyPush push(descent, small, key_tests);
  // Later joins go first, so that what they drop counts for the earlier ones.
  for (int node = static_cast<int>(descent.nodes.size()); node-- > 0;) {
    for (const PartnerTest& test : tests) {
      if (test.node == node) push.Push(test);
    }
    const Latitude* latitude = descent.LatitudeOf(node);
    if (latitude != nullptr && !latitude->pairings.empty()) push.Choose(node, latitude->pairings);
  }
}

}  // namespace tenon
