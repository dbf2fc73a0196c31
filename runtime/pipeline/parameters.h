#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/pipeline/splice.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon {

/// The language of a field of `owner`. For SQL, the owner's `connection` and the pipeline's
/// `connections` must have been filled in.
Syntax SyntaxOf(const google::protobuf::FieldDescriptor& field,
                const google::protobuf::Message& owner, const v1::Pipeline& pipeline);

/// A pipeline's parameters: Declare each, Give values once, then Fill texts.
class Parameters {
 public:
  using Values = google::protobuf::Map<std::string, std::string>;

  /// A default may use other parameters. `place` starts messages about this one.
  Status Declare(const std::string& name, const v1::Parameter& parameter, std::string place);

  /// Values are taken as they are. Fails if one is undeclared, or if a required one is missing.
  Status Give(const Values& values);

  /// Replaces each ${NAME} with its value, as Splice spells that, and turns $${ into ${.
  Result<std::string> Fill(std::string_view text, Syntax syntax);

  /// Fills in URLs, and adds them to the pipeline's connections or replaces those.
  Status Connect(const Values& urls, v1::Pipeline& pipeline);

 private:
  struct Parameter {
    std::string place;
    std::optional<std::string> fallback;
    std::optional<std::string> value;
    bool raw = false;
    bool filling = false;
  };

  /// A text as it is being cut into what the pipeline says and what parameters give.
  struct Expansion {
    void Add(std::string_view text);

    bool holds_secrets;
    std::vector<TextPiece> pieces;

    /// The outermost parameter at hand that is not raw. All that it expands to is one value.
    std::string parameter;
  };

  Result<Parameter*> Find(const std::string& name);
  Status Expand(std::string_view text, Expansion& expansion);
  Status ExpandParameter(const std::string& name, Expansion& expansion);

  std::map<std::string, Parameter> parameters_;
  int depth_ = 0;
  size_t filled_bytes_ = 0;
};

/// Gives the text that Parameters::Fill turns into `text`.
std::string EscapeParameters(std::string_view text, Syntax syntax);

}  // namespace tenon
