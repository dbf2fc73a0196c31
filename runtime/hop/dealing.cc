#include "runtime/hop/dealing.h"

#include <algorithm>
#include <format>

#include "runtime/base/names.h"

namespace tenon::hop {
namespace {

using Partitioning = Node::Partitioning;

/// Where the rows of one of Hop's queues end up.
using Inbox = std::vector<Stream>*;

Status DealToPartitions(Instance& instance, const Stream& rows, Link& link) {
  const Node& target = *link.to;
  if (target.partitioning == Partitioning::kMirror) {
    for (int copy = 0; copy < target.copies; ++copy) {
      link.rows[copy % target.instances].push_back(rows);
    }
    return Status::OK();
  }
  const std::string subject = "the partitioning of " + Quote(target.name);
  const Result<Field> field = rows.Find(target.partition_field());
  ARROW_RETURN_NOT_OK(Prefix(subject, field.status()));
  if (target.instances == 1) {
    link.rows.front().push_back(rows);
    return Status::OK();
  }
  if (field->type != Type::kInteger) {
    return Status::Invalid(subject, " by the ", TypeName(field->type), " ", Quote(field->name),
                           " is not supported; partition by an Integer, or by one of its keys");
  }
  for (int copy = 0; copy < target.copies; ++copy) {
    instance.Filter(
        link.rows[copy].emplace_back(rows),
        std::format("abs(coalesce({}, 0) % {}) = {}", SqlName(field->name), target.copies, copy));
  }
  return Status::OK();
}

void DealInTurn(Instance& instance, const Stream& rows, const std::vector<Inbox>& queues) {
  if (std::ranges::count(queues, queues.front()) == std::ssize(queues)) {
    queues.front()->push_back(rows);
    return;
  }
  if (rows.fields.empty()) {
    instance.Unsupported("distributing rows that have no fields", "add a field, or copy the rows");
  }
  Stream numbered = rows;
  const std::string turn = SqlName(instance.Number(numbered, "turn", /*gaps=*/false));
  // The queues of one inbox are neighbours.
  for (size_t first = 0, count = 0; first < queues.size(); first += count) {
    count = std::ranges::count(queues, queues[first]);
    Stream& share = queues[first]->emplace_back(numbered);
    instance.Filter(share, std::format("({} - 1) % {} between {} and {}", turn, queues.size(),
                                       first, first + count - 1));
    instance.Keep(share, rows.fields);
  }
}

Status DealOver(Instance& instance, const Stream& rows, const std::vector<Link*>& links,
                bool in_turn) {
  std::vector<Inbox> queues;
  for (Link* link : links) {
    const Node& target = *link->to;
    if (target.partitioning != Partitioning::kNone) {
      ARROW_RETURN_NOT_OK(DealToPartitions(instance, rows, *link));
    } else if (target.copies == instance.node().copies) {
      queues.push_back(&link->rows[instance.copy() % target.instances]);
    } else {
      for (int copy = 0; copy < target.copies; ++copy) {
        queues.push_back(&link->rows[copy % target.instances]);
      }
    }
  }
  if (in_turn && !queues.empty()) {
    DealInTurn(instance, rows, queues);
  } else {
    for (const Inbox inbox : queues) inbox->push_back(rows);
  }
  return Status::OK();
}

/// Gives a stream's fields with no rows.
Stream NoRows(Instance& instance, Stream rows) {
  if (rows.name.empty()) {
    instance.Add(rows, "nothing").mutable_generate();
  } else {
    instance.Filter(rows, "false");
  }
  return rows;
}

Status LimitErrors(Instance& instance, const Stream& read, Stream rejected) {
  Element limits = *instance.node().error;
  for (Element& limit : limits.children) limit.text = instance.Expand(limit.text);
  ARROW_ASSIGN_OR_RAISE(const int64_t most, limits.Integer("max_errors"));
  ARROW_ASSIGN_OR_RAISE(const int64_t percent, limits.Integer("max_pct_errors"));
  ARROW_ASSIGN_OR_RAISE(const int64_t fewest, limits.Integer("min_pct_rows"));
  if (most > 0) {
    instance.Abort(rejected, most, std::format("over max_errors ({}) rows failed", most));
  }
  if (percent <= 0) return Status::OK();
  const std::string all = instance.Count(read, "read").name;
  const std::string failed = instance.Count(rejected, "failed").name;
  Stream counts;
  v1::CrossJoin& both = *instance.Add(counts, "share of errors").mutable_cross_join();
  both.add_inputs(all);
  both.add_inputs(failed);
  both.set_where(std::format("read >= {} and failed * 100 > read * {}", fewest, percent));
  instance.Abort(counts, 0, std::format("over max_pct_errors ({}%) of rows failed", percent));
  return Status::OK();
}

/// Gives the rejected rows, with the error's fields.
Result<Stream> ErrorRows(Instance& instance) {
  const Stream read = instance.taken().value_or(instance.outputs().main.value_or(Stream()));
  std::optional<Rejects> rejects = instance.outputs().rejects;
  if (rejects) {
    ARROW_RETURN_NOT_OK(LimitErrors(instance, read, rejects->rows));
  } else {
    instance.Warn("its error hop gets no rows: a row that fails here fails the run");
    rejects = Rejects{NoRows(instance, read)};
  }
  std::vector<std::string> names;
  for (const char* tag :
       {"nr_valuename", "descriptions_valuename", "fields_valuename", "codes_valuename"}) {
    names.push_back(instance.Expand(instance.node().error->Text(tag)));
  }
  if (std::ranges::all_of(names, &std::string::empty)) {
    names = {"error_row", "error_description", "", "error_code"};
  }
  const std::vector<std::string> values = {"1", rejects->description, rejects->fields,
                                           rejects->code};
  Fields fields = read.fields;
  Fields taken = rejects->rows.fields;
  std::vector<Selected> kept;
  kept.reserve(fields.size());
  for (const Field& field : fields) kept.push_back({field, field.name});
  std::vector<Computed> added;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) continue;
    const Type type = i == 0 ? Type::kInteger : Type::kString;
    taken.push_back({.name = FreeName(taken, names[i]), .type = type});
    fields.push_back({.name = FreeName(fields, names[i]), .type = type, .origin = instance.name()});
    added.push_back({taken.back(), values[i].empty() ? "cast(null as string)" : values[i]});
    kept.push_back({fields.back(), taken.back().name});
  }
  instance.Compute(rejects->rows, added);
  instance.Select(rejects->rows, kept);
  return rejects->rows;
}

}  // namespace

Status Deal(Instance& instance) {
  const Node& node = instance.node();
  const Outputs& outputs = instance.outputs();
  std::vector<Link*> plain;
  for (Link* link : node.out) {
    bool named = false;
    for (const auto& [target, rows] : outputs.targets) {
      if (!SameName(target, link->to->name)) continue;
      named = true;
      ARROW_RETURN_NOT_OK(DealOver(instance, rows, {link}, /*in_turn=*/true));
    }
    if (link == node.error_link) {
      ARROW_ASSIGN_OR_RAISE(const Stream rows, ErrorRows(instance));
      ARROW_RETURN_NOT_OK(DealOver(instance, rows, {link}, /*in_turn=*/true));
    } else if (!named) {
      plain.push_back(link);
    }
  }
  if (plain.empty()) return Status::OK();
  const Stream rows =
      outputs.main ? *outputs.main : NoRows(instance, instance.taken().value_or(Stream()));
  return DealOver(instance, rows, plain, node.xml->Flag("distribute"));
}

}  // namespace tenon::hop
