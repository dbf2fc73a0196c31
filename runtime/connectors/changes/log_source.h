#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/operator/changes.h"
#include "tenon/v1/changes.pb.h"
#include "tenon/v1/discovery.pb.h"

namespace tenon {

/// What read_changes needs of one kind of log.
struct LogKind {
  /// Finds the table's columns, and sets `log_id` as ChangeSource::Table has it.
  Result<v1::Discovery> (*discover)(const v1::ReadChanges& options, bool survey, Context& context,
                                    std::string& log_id);
  Result<std::unique_ptr<ChangeLog>> (*open)(const LogRequest& request, Context& context);

  /// Null if it gives no splits.
  Result<std::unique_ptr<SplitParser>> (*parse)(const LogRequest& request, Context& context);

  /// See ResetLog. Null if the server keeps nothing for a reader.
  Status (*reset)(const v1::ReadChanges& options, const std::string& owner, Context& context,
                  std::vector<std::string>& dropped);

  /// See ChangeSource::Table.
  bool strict = false;
  bool lists = false;
};

extern const LogKind kFileLog;
extern const LogKind kKafkaLog;
extern const LogKind kMysqlLog;
extern const LogKind kPollLog;
extern const LogKind kPostgresLog;

/// A bound read_changes, of any kind.
class LogSource final : public ChangeSource {
 public:
  LogSource(Table table, const LogKind& kind, v1::ReadChanges options, v1::Discovery discovery)
      : ChangeSource(std::move(table)),
        kind_(kind),
        options_(std::move(options)),
        discovery_(std::move(discovery)) {}

  static const LogSource& Of(const ChangeSource* source) {
    return static_cast<const LogSource&>(*source);
  }

  const v1::ReadChanges& options() const { return options_; }
  const v1::Discovery& discovery() const { return discovery_; }

  Result<std::unique_ptr<ChangeLog>> OpenLog(const LogRequest& request,
                                             Context& context) const override {
    return kind_.open(request, context);
  }

  Result<std::unique_ptr<SplitParser>> OpenParser(const LogRequest& request,
                                                  Context& context) const override {
    return kind_.parse(request, context);
  }

 private:
  const LogKind& kind_;
  const v1::ReadChanges options_;
  const v1::Discovery discovery_;
};

/// Splits pass only between processes of one version, and so hold plain structs as they are.
template <class T>
void AppendPlain(const T& value, std::string& split) {
  split.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class T>
T TakePlain(std::string_view& split) {
  T value;
  split.remove_prefix(split.copy(reinterpret_cast<char*>(&value), sizeof value));
  return value;
}

inline Status UnknownPosition() {
  return Status::IOError("the checkpoint's place in this log is damaged, or from a newer tenon; ",
                         "upgrade tenon, or run with --resnapshot");
}

}  // namespace tenon
