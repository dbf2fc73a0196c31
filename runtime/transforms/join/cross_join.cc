#include "runtime/transforms/join/cross_join.h"

#include <algorithm>
#include <optional>

#include "runtime/base/names.h"
#include "runtime/expression/expression.h"
#include "runtime/transforms/join/combinations.h"
#include "runtime/transforms/join/join.h"
#include "tenon/v1/joins.pb.h"

namespace tenon {
namespace {

constexpr uint64_t kDefaultMaxRows = 1'000'000'000;

struct Crossing {
  JoinedColumns columns;
  std::optional<Expression> where;
  uint64_t max_rows;
  ColumnSet wanted;
  ColumnSet tested;  // The columns that `where` reads.

  std::string Excess() const {
    return "more than max_rows (" + std::to_string(max_rows) + ") combinations " +
           (where ? "meet 'where'; raise max_rows, or narrow 'where'"
                  : "come of its inputs; raise max_rows, or add 'where'");
  }

  /// Fails if, with no `where`, inputs of at least these sizes give too many rows.
  Status CheckSizes(const std::vector<int64_t>& sizes) const {
    long double product = 1;  // Exact up to any limit, and past it cannot overflow.
    std::string shown;
    for (const int64_t size : sizes) {
      product *= size;
      shown += (shown.empty() ? "" : " x ") + std::to_string(size);
    }
    if (where || product <= max_rows) return Status::OK();
    return Status::Invalid("its inputs have at least ", shown,
                           " rows, which is more than max_rows (", max_rows,
                           ") when multiplied; raise max_rows, add 'where', or use join ",
                           "if the inputs share a key");
  }
};

/// Emits the combinations that meet the condition, and counts them.
class Product {
 public:
  Product(const Crossing& crossing, const Context& context)
      : crossing_(crossing), context_(context) {}

  Status Emit(const Sides& sides, Output& out) {
    return Multiply(sides, [&](Combinations& rows) {
      ARROW_RETURN_NOT_OK(context_.CheckCancelled());
      if (crossing_.where) {
        ARROW_RETURN_NOT_OK(crossing_.columns.Filter(*crossing_.where, crossing_.tested, rows));
      }
      emitted_ += rows.size();
      if (emitted_ > crossing_.max_rows) return Status::Invalid(crossing_.Excess());
      return crossing_.columns.Gather(rows, crossing_.wanted,
                                      [&](Batch batch) { return out.Emit(std::move(batch)); });
    });
  }

 private:
  const Crossing& crossing_;
  const Context& context_;
  uint64_t emitted_ = 0;
};

struct Stored final : Cache {
  explicit Stored(std::vector<Batch> batches) : rows(std::move(batches)) {}
  int64_t index_bytes() const override { return 0; }

  RowStore rows;
};

/// Streams the first input past the others. A product that is known to be too large fails before
/// any of it is made.
class Crosser final : public Transform {
 public:
  Crosser(const Crossing& crossing, Step step, Context& context)
      : crossing_(crossing), step_(std::move(step)), product_(crossing, context) {
    for (size_t port = 1; port < step_.caches.size(); ++port) {
      sides_.push_back(&static_cast<const Stored&>(*step_.caches[port]).rows);
      sizes_.push_back(sides_.back()->rows());
    }
  }

  Status Push(Batch batch, Output& out) override {
    rows_ += batch.rows;
    sizes_.front() = std::max(rows_, step_.all_rows);
    if (std::ranges::min(sizes_) == 0) return Status::OK();
    ARROW_RETURN_NOT_OK(crossing_.CheckSizes(sizes_));
    const RowStore rows({std::move(batch)});
    Sides sides = sides_;
    sides.front() = &rows;
    return product_.Emit(sides, out);
  }

 private:
  const Crossing& crossing_;
  const Step step_;
  Product product_;
  int64_t rows_ = 0;
  Sides sides_ = {nullptr};
  std::vector<int64_t> sizes_ = {0};
};

class CrossJoin final : public Operator {
 public:
  CrossJoin(Traits traits, Crossing crossing)
      : Operator(std::move(traits)), crossing_(std::move(crossing)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    ColumnSet used = crossing_.wanted = demand.columns;
    crossing_.tested.resize(used.size());
    if (crossing_.where) {
      crossing_.where->MarkColumns(crossing_.tested);
      crossing_.where->MarkColumns(used);
    }
    return crossing_.columns.Needed(used);
  }

  Result<std::shared_ptr<const Cache>> Index(int /*port*/, std::vector<Batch> rows, int /*threads*/,
                                             Context& /*context*/) const override {
    return std::make_shared<Stored>(std::move(rows));
  }

  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const override {
    return std::make_unique<Crosser>(crossing_, step, context);
  }

  Status RunOversized(const Step& step, std::span<const SpilledRows> ports, Context& context,
                      Output& out) const override {
    std::vector<int64_t> sizes;
    for (const SpilledRows& port : ports) sizes.push_back(port.rows());
    if (std::ranges::min(sizes) == 0) return Status::OK();
    sizes.front() = std::max(sizes.front(), step.all_rows);
    ARROW_RETURN_NOT_OK(crossing_.CheckSizes(sizes));
    Product product(crossing_, context);
    return ForEachBlock(ports, context,
                        [&](const Sides& sides) { return product.Emit(sides, out); });
  }

 private:
  Crossing crossing_;
};

}  // namespace

bool IsGuarded(const v1::CrossJoin& options) {
  return options.has_max_rows() && options.max_rows() < kDefaultMaxRows;
}

Result<OperatorPtr> BindCrossJoin(const v1::CrossJoin& options, Binding& binding) {
  if (options.inputs().empty()) {
    return Status::Invalid("'inputs' is missing; list the transforms whose rows to combine");
  }
  std::vector<KeySide> sides;
  for (const std::string& name : options.inputs()) {
    ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("inputs", std::span(&name, 1)));
    sides.push_back({name, input.schema});
  }
  Crossing crossing{.columns = JoinedColumns(sides, sides.size()),
                    .max_rows = options.has_max_rows() ? options.max_rows() : kDefaultMaxRows};
  const SchemaPtr schema = crossing.columns.schema();
  if (!options.where().empty()) {
    Result<Expression> where = Expression::BindCondition(options.where(), *schema);
    ARROW_RETURN_NOT_OK(Prefix("'where'", where.status()));
    crossing.where = *std::move(where);
  }
  Traits traits{.shape = Shape::kByKey,
                .output = schema,
                .keeps_order = false,
                .ports = std::vector<KeyedPort>(sides.size()),
                .costly = true,
                .most_rows = crossing.max_rows,
                .too_many_rows = crossing.Excess()};
  traits.ports.front() = {.can_stream = true, .spread = Spread::kFreely};
  if (crossing.where && sides.size() == 2) {
    ARROW_ASSIGN_OR_RAISE(
        OperatorPtr indexed,
        JoinByCondition(sides, options.where(), *crossing.where, traits, IsGuarded(options)));
    if (indexed) return indexed;
  }
  return std::make_unique<CrossJoin>(std::move(traits), std::move(crossing));
}

}  // namespace tenon
