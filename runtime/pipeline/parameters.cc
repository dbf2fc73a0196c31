#include "runtime/pipeline/parameters.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "runtime/base/names.h"
#include "runtime/base/utf8.h"

namespace tenon {
namespace {

constexpr std::string_view kOpen = "${";
constexpr std::string_view kSecret = "secret:";

// Defaults that use each other can grow without bound.
constexpr int kMostDepth = 32;
constexpr size_t kMostFilledBytes = size_t{64} << 20;
constexpr size_t kLeastCharge = 64;

Syntax SqlOf(const google::protobuf::Message& owner, const v1::Pipeline& pipeline) {
  const auto* field = owner.GetDescriptor()->FindFieldByName("connection");
  const auto found = pipeline.connections().find(owner.GetReflection()->GetString(owner, field));
  // Binding will say that there is no such connection.
  if (found == pipeline.connections().end()) return Syntax::kPostgres;
  const std::string& url = found->second;
  if (url.starts_with("postgres")) return Syntax::kPostgres;
  if (url.starts_with("mysql:") || url.starts_with("mariadb:")) return Syntax::kMysql;
  return url.starts_with("sqlite:") ? Syntax::kSqlite : Syntax::kAnySql;
}

}  // namespace

Syntax SyntaxOf(const google::protobuf::FieldDescriptor& field,
                const google::protobuf::Message& owner, const v1::Pipeline& pipeline) {
  const std::string_view name = field.name();
  if (name == "connections" || name == "url") return Syntax::kUrl;
  if (owner.GetDescriptor() == v1::Script::descriptor() &&
      (name == "code" || name == "start" || name == "hop")) {
    return Syntax::kScript;
  }
  if (name == "headers") return Syntax::kHeader;
  if (name == "body") return Syntax::kJson;
  if (name == "expr" || name == "where") return Syntax::kExpression;
  if (name == "sql" || name == "replace_where") return SqlOf(owner, pipeline);
  return name == "xpath" ? Syntax::kXPath : Syntax::kText;
}

Status Parameters::Declare(const std::string& name, const v1::Parameter& parameter,
                           std::string place) {
  if (name.empty() || name.find_first_of("${}:=") != std::string::npos) {
    return Status::Invalid(place, "bad parameter name ", Quote(name), "; leave out $ { } : and =");
  }
  Parameter& declared = parameters_[name];
  declared.place = std::move(place);
  declared.raw = parameter.raw();
  if (parameter.has_default_()) declared.fallback = parameter.default_();
  return Status::OK();
}

Status Parameters::Give(const Values& values) {
  for (const auto& [name, value] : values) {
    ARROW_ASSIGN_OR_RAISE(Parameter * parameter, Find(name));
    if (!IsUtf8(value)) return Status::Invalid("the value of ", Quote(name), " is not UTF-8 text");
    parameter->value = value;
  }
  for (const auto& [name, parameter] : parameters_) {
    if (parameter.value || parameter.fallback) continue;
    return Status::Invalid(parameter.place, "the parameter ", Quote(name),
                           " is required; give it with -p ", name, "=VALUE");
  }
  for (const auto& [name, parameter] : parameters_) {
    Expansion trial{.holds_secrets = true};
    const Status status = ExpandParameter(name, trial);
    if (!status.ok()) return status.WithMessage(parameter.place, status.message());
  }
  return Status::OK();
}

Result<std::string> Parameters::Fill(std::string_view text, Syntax syntax) {
  Expansion expansion{.holds_secrets = HoldsSecrets(syntax)};
  ARROW_RETURN_NOT_OK(Expand(text, expansion));
  return Splice(expansion.pieces, syntax);
}

Status Parameters::Connect(const Values& urls, v1::Pipeline& pipeline) {
  for (const auto& [name, url] : urls) {
    const Result<std::string> filled = Fill(url, Syntax::kUrl);
    ARROW_RETURN_NOT_OK(Prefix("connection " + Quote(name), filled.status()));
    (*pipeline.mutable_connections())[name] = *filled;
  }
  return Status::OK();
}

void Parameters::Expansion::Add(std::string_view text) {
  if (text.empty()) return;
  if (pieces.empty() || pieces.back().parameter != parameter) pieces.push_back({"", parameter});
  pieces.back().text += text;
}

Result<Parameters::Parameter*> Parameters::Find(const std::string& name) {
  if (const auto found = parameters_.find(name); found != parameters_.end()) return &found->second;
  std::vector<std::string> known;
  known.reserve(parameters_.size());
  for (const auto& entry : parameters_) known.push_back(entry.first);
  return Status::Invalid("unknown parameter ", Quote(name), "; ",
                         known.empty() ? "declare it under 'params'" : Suggest(name, known));
}

Status Parameters::Expand(std::string_view text, Expansion& expansion) {
  for (size_t open = 0; (open = text.find(kOpen)) != std::string_view::npos;) {
    const bool escaped = open > 0 && text[open - 1] == '$';
    expansion.Add(text.substr(0, open - escaped));
    text.remove_prefix(open + kOpen.size());
    const bool secret = text.starts_with(kSecret);
    if (secret && expansion.holds_secrets) {
      // It is left for Access, also where a default names it.
      const size_t size = escaped ? kSecret.size() : std::min(text.find('}'), text.size() - 1) + 1;
      std::string parameter = std::exchange(expansion.parameter, {});
      expansion.Add(std::string(escaped ? "$${" : "${").append(text.substr(0, size)));
      expansion.parameter = std::move(parameter);
      text.remove_prefix(size);
    } else if (escaped) {
      expansion.Add(kOpen);
    } else if (secret) {
      return Status::Invalid(
          "a secret is read only in 'connections', 'url', 'headers' and 'body'; move it there, or "
          "write "
          "$${ to mean ${ itself");
    } else if (const size_t close = text.find('}'); close != std::string_view::npos) {
      ARROW_RETURN_NOT_OK(ExpandParameter(std::string(text.substr(0, close)), expansion));
      text.remove_prefix(close + 1);
    } else {
      return Status::Invalid("a ${ lacks its }; close it, or write $${ to mean ${ itself");
    }
  }
  expansion.Add(text);
  return Status::OK();
}

Status Parameters::ExpandParameter(const std::string& name, Expansion& expansion) {
  ARROW_ASSIGN_OR_RAISE(Parameter * found, Find(name));
  Parameter& parameter = *found;
  if (parameter.filling) {
    return Status::Invalid("the default of ", Quote(name), " uses itself; break the cycle");
  }
  if (depth_ == kMostDepth && !parameter.value) {
    return Status::Invalid("defaults use each other more than ", kMostDepth, " deep");
  }
  const std::string text = parameter.value ? *parameter.value : parameter.fallback.value_or("");
  filled_bytes_ += text.size() + name.size() + expansion.parameter.size() + kLeastCharge;
  if (filled_bytes_ > kMostFilledBytes) {
    return Status::Invalid("the parameters expand to more than ", FormatBytes(kMostFilledBytes));
  }
  const bool outermost = !parameter.raw && expansion.parameter.empty();
  if (outermost) {
    expansion.parameter = name;
    expansion.pieces.push_back({"", name});
  }
  Status status;
  if (parameter.value) {
    expansion.Add(text);
  } else {
    parameter.filling = true;
    ++depth_;
    status = Expand(text, expansion);
    --depth_;
    parameter.filling = false;
  }
  if (outermost) expansion.parameter.clear();
  return status;
}

std::string EscapeParameters(std::string_view text, Syntax syntax) {
  std::string escaped;
  for (size_t open = 0; (open = text.find(kOpen)) != std::string_view::npos;) {
    escaped += text.substr(0, open);
    text.remove_prefix(open + kOpen.size());
    if (!HoldsSecrets(syntax) || !text.starts_with(kSecret)) escaped += '$';
    escaped += kOpen;
  }
  return escaped.append(text);
}

}  // namespace tenon
