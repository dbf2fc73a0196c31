#pragma once

#include <google/protobuf/json/json.h>

#include <string>

namespace tenon {

/// Gives protobuf's JSON, with the fields' proto names and with zeros printed.
inline std::string ToJson(const google::protobuf::Message& message) {
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = true;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  std::string json;
  // This fails only on types that tenon's messages do not hold.
  google::protobuf::json::MessageToJsonString(message, &json, options).IgnoreError();
  return json;
}

}  // namespace tenon
