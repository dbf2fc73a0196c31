#include "runtime/pipeline/parameters.h"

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

}  // namespace

Secrets SecretsOf(const google::protobuf::FieldDescriptor& field) {
  const std::string_view name = field.name();
  const bool revealed = name == "connections" || name == "url" || name == "headers";
  return revealed ? Secrets::kRevealed : Secrets::kUnused;
}

Status Parameters::Declare(const std::string& name, const v1::Parameter& parameter,
                           std::string place) {
  if (name.empty() || name.find_first_of("${}:=") != std::string::npos) {
    return Status::Invalid(place, "bad parameter name ", Quote(name), "; leave out $ { } : and =");
  }
  Parameter& declared = parameters_[name];
  declared.place = std::move(place);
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
    const Status status = ValueOf(name, Secrets::kRevealed).status();
    if (!status.ok()) return status.WithMessage(parameter.place, status.message());
  }
  return Status::OK();
}

Result<std::string> Parameters::Fill(std::string_view text, Secrets secrets) {
  std::string filled;
  for (size_t open = 0; (open = text.find(kOpen)) != std::string_view::npos;) {
    const bool escaped = open > 0 && text[open - 1] == '$';
    const std::string_view rest = text.substr(open + kOpen.size());
    const bool secret = rest.starts_with(kSecret);
    if (secret && !escaped && secrets == Secrets::kUnused) {
      return Status::Invalid(
          "a secret is read only in 'connections', 'url' and 'headers'; move it there, or write "
          "$${ to mean ${ itself");
    }
    const bool unescape = escaped && (!secret || secrets == Secrets::kUnused);
    filled += text.substr(0, unescape ? open - 1 : open);
    text = rest;
    if (escaped || secret) {
      filled += kOpen;
      continue;
    }
    const size_t close = text.find('}');
    if (close == std::string_view::npos) {
      return Status::Invalid("a ${ lacks its }; close it, or write $${ to mean ${ itself");
    }
    ARROW_ASSIGN_OR_RAISE(const auto value, ValueOf(std::string(text.substr(0, close)), secrets));
    filled_bytes_ += value.size() + kLeastCharge;
    if (filled_bytes_ > kMostFilledBytes) {
      return Status::Invalid("the parameters expand to more than ", FormatBytes(kMostFilledBytes));
    }
    filled += value;
    text.remove_prefix(close + 1);
  }
  return filled.append(text);
}

Result<Parameters::Parameter*> Parameters::Find(const std::string& name) {
  if (const auto found = parameters_.find(name); found != parameters_.end()) return &found->second;
  std::vector<std::string> known;
  known.reserve(parameters_.size());
  for (const auto& entry : parameters_) known.push_back(entry.first);
  return Status::Invalid("unknown parameter ", Quote(name), "; ",
                         known.empty() ? "declare it under 'params'" : Suggest(name, known));
}

Result<std::string> Parameters::ValueOf(const std::string& name, Secrets secrets) {
  ARROW_ASSIGN_OR_RAISE(Parameter * found, Find(name));
  Parameter& parameter = *found;
  if (parameter.value) return *parameter.value;
  if (parameter.filling) {
    return Status::Invalid("the default of ", Quote(name), " uses itself; break the cycle");
  }
  if (depth_ == kMostDepth) {
    return Status::Invalid("defaults use each other more than ", kMostDepth, " deep");
  }
  parameter.filling = true;
  ++depth_;
  Result<std::string> value = Fill(parameter.fallback.value_or(""), secrets);
  --depth_;
  parameter.filling = false;
  return value;
}

std::string EscapeParameters(std::string_view text, Secrets secrets) {
  std::string escaped;
  for (size_t open = 0; (open = text.find(kOpen)) != std::string_view::npos;) {
    escaped += text.substr(0, open);
    text.remove_prefix(open + kOpen.size());
    if (secrets == Secrets::kUnused || !text.starts_with(kSecret)) escaped += '$';
    escaped += kOpen;
  }
  return escaped.append(text);
}

}  // namespace tenon
