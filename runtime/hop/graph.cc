#include "runtime/hop/graph.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/values/parse.h"

namespace tenon::hop {
namespace {

using Partitioning = Node::Partitioning;

constexpr int kMostCopies = 256;
constexpr size_t kMostTransforms = 2000;

const Translator* TranslatorOf(std::string_view type) {
  static const std::vector<Translator> all = [] {
    std::vector<Translator> both = JoinTranslators();
    std::ranges::copy(StepTranslators(), std::back_inserter(both));
    return both;
  }();
  const auto found =
      std::ranges::find_if(all, [&](const Translator& own) { return SameName(own.type, type); });
  return found == all.end() ? nullptr : &*found;
}

Result<int> Count(std::string_view what, const std::string& text) {
  const int64_t count = ParseInteger(TrimBlanks(text)).value_or(0);
  if (count >= 1 && count <= kMostCopies) return static_cast<int>(count);
  return Status::Invalid(what, " is ", Quote(text), "; give a number from 1 to ", kMostCopies);
}

Status ReadCopies(Node& node, const Project& project, const Variables& variables) {
  if (!node.xml->Text("custom_distribution").empty()) {
    return Status::Invalid("<custom_distribution> is not supported; distribute or copy the rows");
  }
  const std::string& method = node.xml->Text("partitioning/method");
  if (method.empty() || SameName(method, "none")) {
    const std::string copies = variables.Expand(node.xml->Text("copies"));
    return copies.empty() ? Status::OK() : Count("<copies>", copies).Value(&node.copies);
  }
  if (!SameName(method, "ModPartitioner") && !SameName(method, "Mirror")) {
    return Status::Invalid("the partitioning method ", Quote(method), " is not supported");
  }
  const std::string name = variables.Expand(node.partition_schema());
  const Result<Element> schema = project.Metadata("partition", name, variables);
  if (!schema.ok()) {
    return Status::Invalid("partition schema ", Quote(name), ": ", schema.status().message(),
                           "; pass --project DIR");
  }
  const bool listed = !schema->Flag("dynamicallyDefined");
  if (listed) node.partition_ids = schema->Texts("partitionIDs");
  const std::string count = listed ? std::to_string(node.partition_ids.size())
                                   : variables.Expand(schema->Text("numberOfPartitions"));
  ARROW_ASSIGN_OR_RAISE(node.copies, Count("the number of partitions", count));
  while (std::ssize(node.partition_ids) < node.copies) {
    node.partition_ids.push_back("P" + std::to_string(node.partition_ids.size() + 1));
  }
  node.partitioning =
      SameName(method, "Mirror") ? Partitioning::kMirror : Partitioning::kByRemainder;
  return Status::OK();
}

bool MentionsCopy(const Element& element) {
  return element.text.find("Internal.Transform.CopyNr") != std::string::npos ||
         element.text.find("Internal.Transform.Partition") != std::string::npos ||
         std::ranges::any_of(element.children, MentionsCopy);
}

/// Whether rows that the transform takes together always fall in one partition.
bool PartitionsKeepKeys(const Node& node) {
  static const std::map<std::string_view, std::string_view> keys = {
      {"GroupBy", "group/field/name"},   {"MemoryGroupBy", "group/field/name"},
      {"SortRows", "fields/field/name"}, {"Unique", "fields/field/name"},
      {"MergeJoin", "keys_1/key"},       {"MergeRows", "keys/key"}};
  const auto path = keys.find(node.type);
  if (node.partitioning != Partitioning::kByRemainder || path == keys.end()) return false;
  if (node.type == "SortRows" && !node.xml->Flag("unique_rows")) return true;
  return std::ranges::any_of(node.xml->Texts(path->second), [&](const std::string& key) {
    return SameName(key, node.partition_field());
  });
}

/// Requires that its targets are settled.
bool RunsAsOne(const Node& node) {
  if (node.translator == nullptr || !node.injection.empty()) return true;
  const bool hands_over_by_copy = std::ranges::any_of(node.out, [&](const Link* link) {
    const Node& target = *link->to;
    return target.instances == node.copies && target.partitioning == Partitioning::kNone;
  });
  if (hands_over_by_copy || node.in.empty() || MentionsCopy(*node.xml)) return false;
  return node.translator->row_by_row || PartitionsKeepKeys(node);
}

bool OrderShows(const Node& node) {
  const auto is_plain = [&](const Link* link) { return link != node.error_link; };
  const bool routes = node.type == "SwitchCase" || !node.xml->Text("send_true_to").empty() ||
                      !node.xml->Text("send_false_to").empty();
  if (!node.captures.empty() ||
      (node.xml->Flag("distribute") && !routes && std::ranges::count_if(node.out, is_plain) > 1)) {
    return true;
  }
  return std::ranges::any_of(node.out, [&](const Link* link) {
    const Node& target = *link->to;
    const Translator* translator = target.translator;
    return translator == nullptr || translator->order == Order::kShows || target.instances > 1 ||
           (translator->order == Order::kPasses && target.order_shows) ||
           (!translator->info.empty() && SameName(target.xml->Text(translator->info), node.name));
  });
}

/// Requires that its targets are settled.
bool FieldsShow(const Node& node) {
  return (node.type != "Dummy" && node.type != "Abort") || !node.captures.empty() ||
         std::ranges::any_of(node.out, [](const Link* link) { return link->to->fields_show; });
}

/// Whether it takes all its inputs as one, and with no rows gives and changes nothing.
bool OnlyActsOnRows(const Node& node) {
  constexpr auto kTypes = std::to_array<std::string_view>({"Abort",
                                                           "AddXML",
                                                           "CheckSum",
                                                           "CombinationLookup",
                                                           "Constant",
                                                           "DBJoin",
                                                           "DBLookup",
                                                           "DimensionLookup",
                                                           "Dummy",
                                                           "FilterRows",
                                                           "RowsToResult",
                                                           "SelectValues",
                                                           "Sequence",
                                                           "SortRows",
                                                           "StringOperations",
                                                           "Unique",
                                                           "WriteToLog",
                                                           "AnalyticQuery",
                                                           "BlockingTransform",
                                                           "Calculator",
                                                           "CloneRow",
                                                           "Coalesce",
                                                           "ConcatFields",
                                                           "Denormaliser",
                                                           "FieldSplitter",
                                                           "IfNull",
                                                           "Normaliser",
                                                           "NullIf",
                                                           "NumberRange",
                                                           "RegexEval",
                                                           "ReplaceString",
                                                           "ScriptValueMod",
                                                           "SetValueConstant",
                                                           "SetValueField",
                                                           "SplitFieldToRows3",
                                                           "StringCut",
                                                           "SwitchCase",
                                                           "UniqueRowsByHashSet",
                                                           "ValueMapper"});
  return std::ranges::count(kTypes, node.type) > 0;
}

/// Whether no rows reach it, and the results are the same without it.
bool IsIdle(const Node& node) {
  return node.in.empty() && node.captures.empty() && node.injection.empty() &&
         OnlyActsOnRows(node) &&
         std::ranges::all_of(node.out, [](const Link* link) { return OnlyActsOnRows(*link->to); });
}

std::string Subject(const Node& node) {
  const bool plain = std::ranges::all_of(node.type, [](char c) { return c > ' '; });
  return (plain ? node.type : Quote(node.type)) + " " + Quote(node.name);
}

}  // namespace

std::string Findings::Place(int line) const { return file_ + ":" + std::to_string(line) + ": "; }

void Findings::Add(int line, const std::string& type, const std::string& subject,
                   const Status& problem) {
  if (problem.ok()) return;
  std::pair entry(line, problem.WithMessage(Place(line), subject, problem.message()));
  if (std::ranges::count(problems_, entry) > 0) return;
  if (auto blocker = Blocker::Of(type, problem.message(), entry.second.message())) {
    blockers_.push_back(*std::move(blocker));
  }
  problems_.push_back(std::move(entry));
}

void Findings::Problem(int line, const Status& problem) { Add(line, "", "", problem); }

void Findings::Problem(const Node& node, const Status& problem) {
  Add(node.xml->line, node.type, Subject(node) + ": ", problem);
}

void Findings::Warn(const Node& node, std::string_view warning) {
  std::string text = Place(node.xml->line) + Subject(node) + ": " + std::string(warning);
  if (std::ranges::count(warnings_, text) == 0) warnings_.push_back(std::move(text));
}

void Findings::Adopt(const Findings& other) {
  blockers_.insert(blockers_.end(), other.blockers_.begin(), other.blockers_.end());
  for (const auto& problem : other.problems_) {
    if (std::ranges::count(problems_, problem) == 0) problems_.push_back(problem);
  }
  for (const std::string& warning : other.warnings_) {
    if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
  }
}

Status Findings::status() const {
  if (problems_.empty()) return Status::OK();
  auto sorted = problems_;
  std::ranges::stable_sort(sorted, {}, &std::pair<int, Status>::first);
  const bool several = sorted.size() > 1;
  std::string message =
      several ? file_ + " has " + std::to_string(sorted.size()) + " problems:" : "";
  bool outside = true;
  for (const auto& [line, problem] : sorted) {
    message += (several ? "\n  " : "") + problem.message();
    outside = outside && problem.IsIOError();
  }
  return outside ? Status::IOError(message) : Status::Invalid(message);
}

Graph::Graph(const Element& root, const Project& project, const Variables& variables,
             Findings& findings) {
  for (const Element* xml : root.All("transform")) {
    const std::string& name = xml->Text("name");
    const std::string& type = xml->Text("type");
    if (name.empty() || type.empty()) {
      findings.Problem(xml->line, Status::Invalid("a <transform> needs a <name> and a <type>"));
    } else if (Lookup(name) != nullptr) {
      findings.Problem(xml->line, Status::Invalid("another transform is called ", Quote(name),
                                                  " too; rename one"));
    } else if (all_.size() == kMostTransforms) {
      findings.Problem(xml->line, Status::Invalid("there are over ", kMostTransforms,
                                                  " transforms; split the pipeline"));
      return;
    } else {
      const Translator* translator = TranslatorOf(type);
      all_.push_back({.xml = xml,
                      .name = name,
                      .type = translator != nullptr ? std::string(translator->type) : type,
                      .translator = translator});
    }
  }
  ReadHops(root, findings);
  for (Node* node : sorted_) findings.Problem(*node, ReadCopies(*node, project, variables));
}

Node* Graph::Lookup(std::string_view name) {
  const auto found =
      std::ranges::find_if(all_, [&](const Node& node) { return SameName(node.name, name); });
  return found == all_.end() ? nullptr : &*found;
}

void Graph::ReadHops(const Element& root, Findings& findings) {
  std::set<const Node*> with_hops;
  for (const Element* hop : root.All("order/hop")) {
    Node* from = Lookup(hop->Text("from"));
    Node* to = Lookup(hop->Text("to"));
    with_hops.insert({from, to});
    if (!hop->Flag("enabled")) continue;
    if (from == nullptr || to == nullptr) {
      findings.Problem(hop->line,
                       Status::Invalid("a hop names ", Quote(hop->Text(from ? "to" : "from")),
                                       ", which is no transform; correct or remove the hop"));
    } else if (std::ranges::count(from->out, to, &Link::to) == 0) {
      from->out.push_back(&links_.emplace_back(Link{from, to}));
      to->in.push_back(from->out.back());
    }
  }
  for (const Element* error : root.All("transform_error_handling/error")) {
    Node* source = Lookup(error->Text("source_transform"));
    if (source == nullptr) continue;
    const auto link =
        std::ranges::find(source->out, Lookup(error->Text("target_transform")), &Link::to);
    if (link == source->out.end()) continue;
    source->error = error;
    source->error_link = *link;
  }
  std::vector<Node*> running;
  for (Node& node : all_) {
    if (!node.in.empty() || !node.out.empty() || !with_hops.contains(&node)) {
      running.push_back(&node);
    }
  }
  Sort(running, findings);
}

void Graph::Sort(const std::vector<Node*>& running, Findings& findings) {
  std::map<const Node*, size_t> waiting;
  for (Node* node : running) {
    waiting[node] = node->in.size();
    if (node->in.empty()) sorted_.push_back(node);
  }
  for (size_t next = 0; next < sorted_.size(); ++next) {
    for (const Link* link : sorted_[next]->out) {
      if (--waiting[link->to] == 0) sorted_.push_back(link->to);
    }
  }
  const auto stuck = std::ranges::find_if(running, [&](Node* node) { return waiting[node] > 0; });
  if (stuck == running.end()) return;
  // Going back far enough ends within the loop.
  const Node* node = *stuck;
  for (size_t i = 0; i < running.size(); ++i) {
    node = (*std::ranges::find_if(node->in, [&](Link* in) { return waiting[in->from] > 0; }))->from;
  }
  findings.Problem(*node, Status::Invalid("its hops form a loop; remove one"));
}

Result<Node*> Graph::Find(std::string_view name) const {
  std::vector<std::string> names;
  for (Node* node : sorted_) {
    if (SameName(node->name, name)) return node;
    names.push_back(node->name);
  }
  return Status::Invalid("no transform ", Quote(name), " runs; ", Suggest(name, names));
}

void Graph::Settle(Findings& findings) {
  for (Node* node : std::vector(sorted_)) {
    if (!IsIdle(*node) || sorted_.size() == 1) continue;
    findings.Warn(*node, "no rows lead to it, so it does not run");
    for (Link* link : node->out) std::erase(link->to->in, link);
    std::erase(sorted_, node);
  }
  for (Node* node : sorted_ | std::views::reverse) {
    node->instances = node->copies == 1 || RunsAsOne(*node) ? 1 : node->copies;
    node->order_shows = OrderShows(*node);
    node->fields_show = FieldsShow(*node);
  }
}

}  // namespace tenon::hop
