#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/connectors/http/client.h"

namespace tenon {

/// What a page says of the listing that it is part of, in the ways that APIs commonly do.
/// The texts quote the page, and are empty if it does not say so.
struct PagingSigns {
  /// `records` is the pointer to the body's records. With none, only the headers count.
  static PagingSigns Of(const HttpReply& reply, std::string_view records);

  /// That more pages follow.
  std::string more;

  /// That none do.
  bool last = false;

  /// The pointer to what looks like the next page's URL or token.
  std::string next;

  struct Count {
    int64_t count;
    std::string said;
  };

  /// How many there are in all.
  std::optional<Count> records;
  std::optional<Count> pages;
};

}  // namespace tenon
