#pragma once

#include <deque>
#include <string>
#include <vector>

#include "runtime/hop/blocker.h"
#include "runtime/hop/project.h"
#include "runtime/hop/step.h"

namespace tenon::hop {

struct Node;

/// An enabled hop.
struct Link {
  Node* from;
  Node* to;

  /// What each instance of `to` gets over it, once `from` is translated.
  std::vector<std::vector<Stream>> rows;
};

/// A transform that runs.
struct Node {
  enum class Partitioning { kNone, kByRemainder, kMirror };

  const Element* xml = nullptr;
  std::string name;
  std::string type;

  /// Null if the type is not supported.
  const Translator* translator = nullptr;

  /// In hop order.
  std::vector<Link*> in;
  std::vector<Link*> out;

  /// Its <error> element and the hop that this names, or null.
  const Element* error = nullptr;
  const Link* error_link = nullptr;

  int copies = 1;
  Partitioning partitioning = Partitioning::kNone;
  std::vector<std::string> partition_ids;

  /// Files that its rows go to; and one that replaces it, or empty.
  std::vector<std::string> captures;
  std::string injection;

  /// How often it is translated: once for each copy, or just once where that gives the same rows.
  int instances = 1;
  bool order_shows = false;

  /// False if only the number of its rows can matter.
  bool fields_show = true;

  const std::string& partition_schema() const { return xml->Text("partitioning/schema_name"); }
  const std::string& partition_field() const { return xml->Text("partitioning/field_name"); }
};

/// What is wrong with a pipeline, or worth a warning, each with its place.
class Findings {
 public:
  explicit Findings(std::string file) : file_(std::move(file)) {}

  /// A repeat of an earlier one is dropped.
  void Problem(int line, const Status& problem);
  void Problem(const Node& node, const Status& problem);
  void Warn(const Node& node, std::string_view warning);

  /// Takes over what was found in another file.
  void Adopt(const Findings& other);

  /// All problems as one error, in the order of their lines.
  Status status() const;
  const std::vector<std::string>& warnings() const { return warnings_; }
  const std::vector<Blocker>& blockers() const { return blockers_; }

 private:
  std::string Place(int line) const;

  /// `subject` starts the message. It and `type` are empty if no transform is to blame.
  void Add(int line, const std::string& type, const std::string& subject, const Status& problem);

  std::string file_;
  std::vector<std::pair<int, Status>> problems_;
  std::vector<std::string> warnings_;
  std::vector<Blocker> blockers_;
};

/// The transforms and hops of a pipeline.
class Graph {
 public:
  /// `root` must outlive it. What it cannot use it reports, and leaves out.
  Graph(const Element& root, const Project& project, const Variables& variables,
        Findings& findings);
  Graph(const Graph&) = delete;

  /// Each after its sources.
  const std::vector<Node*>& nodes() const { return sorted_; }

  /// Finds a transform that runs, ignoring case.
  Result<Node*> Find(std::string_view name) const;

  /// Once captures and injections are known, leaves out the nodes that would do nothing, and sets
  /// the others' `instances`, `order_shows` and `fields_show`.
  void Settle(Findings& findings);

 private:
  Node* Lookup(std::string_view name);
  void ReadHops(const Element& root, Findings& findings);
  void Sort(const std::vector<Node*>& running, Findings& findings);

  std::deque<Node> all_;
  std::deque<Link> links_;
  std::vector<Node*> sorted_;
};

}  // namespace tenon::hop
