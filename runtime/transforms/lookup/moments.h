#pragma once

#include <compare>
#include <optional>
#include <string_view>

#include "runtime/keys/key_spec.h"
#include "runtime/values/decimal.h"

namespace tenon {

/// A value of an `as_of` column, in a form that orders as the value does.
struct OrderedValue {
  __int128_t number = 0;
  std::string_view text;

  auto operator<=>(const OrderedValue&) const = default;
};

/// An `as_of` column, brought to the type in which both sides compare.
class Moments {
 public:
  /// Gives that type, for one column of each side.
  static Result<TypePtr> CommonType(const KeySide& a, const KeySide& b);

  static Result<Moments> Of(const Column& column, const TypePtr& common);

  /// Nothing for NULL. An OrderedValue lives as long as this does.
  std::optional<OrderedValue> operator[](int64_t row) const;

  /// How far a row is from an earlier one, in a form that orders as distances do. Requires values
  /// that are neither NULL nor text.
  Int128 DistanceFrom(int64_t row, const Moments& earlier, int64_t earlier_row) const;

  /// Gives a number, or a span such as "5 minutes", in that form.
  static Result<Int128> ParseDistance(std::string_view text, const TypePtr& common);

 private:
  Column column_;
};

}  // namespace tenon
