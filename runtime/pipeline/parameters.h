#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/status.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon {

/// Whether a text goes on to Access::Reveal, which must then still see $${secret: escaped.
enum class Secrets { kUnused, kRevealed };

Secrets SecretsOf(const google::protobuf::FieldDescriptor& field);

/// A pipeline's parameters: Declare each, Give values once, then Fill texts.
class Parameters {
 public:
  using Values = google::protobuf::Map<std::string, std::string>;

  /// A default may use other parameters. `place` starts messages about this one.
  Status Declare(const std::string& name, const v1::Parameter& parameter, std::string place);

  /// Values are taken as they are. Fails if one is undeclared, or if a required one is missing.
  Status Give(const Values& values);

  /// Replaces each ${NAME}, and turns $${ into ${.
  Result<std::string> Fill(std::string_view text, Secrets secrets);

 private:
  struct Parameter {
    std::string place;
    std::optional<std::string> fallback;
    std::optional<std::string> value;
    bool filling = false;
  };

  Result<Parameter*> Find(const std::string& name);
  Result<std::string> ValueOf(const std::string& name, Secrets secrets);

  std::map<std::string, Parameter> parameters_;
  int depth_ = 0;
  size_t filled_bytes_ = 0;
};

/// Gives the text that Parameters::Fill turns into `text`.
std::string EscapeParameters(std::string_view text, Secrets secrets);

}  // namespace tenon
