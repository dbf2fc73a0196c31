#include "runtime/stream/located.h"

#include <arrow/type.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "runtime/stream/change.h"
#include "runtime/stream/events.h"
#include "runtime/stream/merge.h"
#include "runtime/stream/stateless.h"

namespace tenon {
namespace {

Batch WithColumn(Batch changes, int place, Column column) {
  const auto at = changes.columns.begin() + place;
  if (at == changes.columns.end() - 2) {
    changes.columns.insert(at, std::move(column));
  } else {
    *at = std::move(column);
  }
  return changes;
}

/// Takes the positions of events, and changes. A change that sums up its epoch gets the last
/// position, and one that no event has caused gets NULL.
class Locator final : public AbreastTransform {
 public:
  Locator(int column, const Step& step, Context& /*context*/)
      : column_(column), last_number_(step.last_number) {}

  Status PushAbreast(std::span<const Batch> ports, Output& out) override {
    const Batch& positions = ports[0];
    const Batch& changes = ports[1];
    if (changes.rows > 0) {
      ARROW_ASSIGN_OR_RAISE(Column found, Find(positions, changes));
      ARROW_RETURN_NOT_OK(out.Emit(WithColumn(changes, column_, std::move(found))));
    }
    if (positions.rows > 0) {
      const ChangeView view(positions);
      number_ = NumberOf(view.sequences[positions.rows - 1]);
      position_ = view.ids[positions.rows - 1];
    }
    return Status::OK();
  }

 private:
  Result<Column> Find(const Batch& positions, const Batch& changes) const {
    const ChangeView view(changes);
    std::optional<ChangeView> events;
    if (positions.rows > 0) events.emplace(positions);
    std::vector<std::string_view> found(changes.rows);
    Validity validity(changes.rows);
    int64_t known = number_;
    std::string_view position = position_;
    for (int64_t row = 0, next = 0; row < changes.rows; ++row) {
      const int64_t number = NumberOf(view.sequences[row]);
      for (; events && next < positions.rows && NumberOf(events->sequences[next]) <= number;
           ++next) {
        known = NumberOf(events->sequences[next]);
        position = events->ids[next];
      }
      found[row] = position;
      if (position.empty() || (number != known && number != last_number_)) validity.SetNull(row);
    }
    return MakeTextColumn(arrow::utf8(), std::move(validity),
                          [&](int64_t row, std::string& text) { text += found[row]; });
  }

  const int column_;
  const int64_t last_number_;

  /// Of the last event so far.
  int64_t number_ = -1;
  std::string position_;
};

}  // namespace

ChangeStream Located(Flow& flow, const ChangeStream& changes, int column) {
  // With no key, all go to one lane.
  std::vector<int> positions;
  const std::vector<bool> leads = flow.Ancestry(changes.step);
  for (int step = 0; step < std::ssize(leads); ++step) {
    if (leads[step] && flow.steps[step].entry) {
      positions.push_back(flow.Connect({step, kPositions}, Route::kByKey));
    }
  }
  ChangeStream located{.exact = changes.exact};
  if (positions.empty()) {
    located = Mapped(flow, changes, [column](Batch batch) -> Result<Batch> {
      ARROW_ASSIGN_OR_RAISE(Column nulls, Nulls(arrow::utf8(), batch.rows));
      return WithColumn(std::move(batch), column, std::move(nulls));
    });
  } else {
    located.step =
        flow.Add({.inlets = {std::move(positions), {flow.Connect(changes, Route::kByKey)}},
                  .start = Starting<Locator>(column)});
  }
  located.types = changes.types;
  located.types.resize(std::max<size_t>(located.types.size(), column + 1));
  located.types[column] = arrow::utf8();
  return located;
}

bool IsLocated(const Flow& flow, int entry) {
  return std::ranges::any_of(flow.steps[entry].outlets,
                             [&](int edge) { return flow.edges[edge].from.port == kPositions; });
}

}  // namespace tenon
