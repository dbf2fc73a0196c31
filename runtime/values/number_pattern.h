#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/status.h"
#include "runtime/values/decimal.h"

namespace tenon {

enum class Rounding { kHalfEven, kHalfUp, kHalfDown, kUp, kDown, kCeiling, kFloor };

/// Reads a name such as "half_up". Empty is kHalfEven.
Result<Rounding> ParseRounding(std::string_view name);

/// Reads and writes numbers by a pattern of Java's DecimalFormat, such as #,##0.00. Immutable.
class NumberPattern {
 public:
  struct Options {
    /// What stands in the text for the pattern's point, comma and currency sign, if not empty.
    std::string decimal;
    std::string thousands;
    std::string currency;
    Rounding rounding = Rounding::kHalfEven;

    /// Whether other text may follow a number that is read.
    bool lenient = false;
  };

  static Result<NumberPattern> Compile(std::string_view pattern, Options options);

  void AppendInteger(int64_t value, std::string& out) const;
  void AppendDouble(double value, std::string& out) const;
  void AppendDecimal(Int128 unscaled, int scale, std::string& out) const;

  /// These ignore outer blanks, and the pattern does not limit the digits. An integer loses its
  /// fraction; a decimal that would lose a digit does not fit.
  std::optional<int64_t> ReadInteger(std::string_view text) const;
  std::optional<double> ReadDouble(std::string_view text) const;
  std::optional<Int128> ReadDecimal(std::string_view text, int precision, int scale) const;

  /// Whether text such as -12.5 reads as it would with no pattern.
  bool reads_plain_numbers() const { return reads_plain_numbers_; }

 private:
  struct Affixes {
    std::string prefix;
    std::string suffix;

    bool operator==(const Affixes&) const = default;
  };
  struct Digits;

  std::string TakeAffix(std::string_view& pattern);
  bool TakeDigits(std::string_view& pattern);

  /// `exact` is the double that `plain` is the shortest text of, if any.
  void Append(std::string_view plain, const double* exact, std::string& out) const;
  void AppendDigits(const Digits& digits, int fewest_whole, std::string& out) const;

  /// Spells a number as values/parse.h reads it. False if the text is not one.
  bool Respell(std::string_view text, std::string& plain) const;
  bool Respell(std::string_view text, const Affixes& affixes, std::string& plain) const;

  Options options_;
  Affixes positive_;
  Affixes negative_;
  int fewest_whole_ = 0;
  int most_whole_ = 0;
  int fewest_places_ = 0;
  int most_places_ = 0;
  int group_size_ = 0;
  int exponent_digits_ = 0;

  /// The power of ten that a percent or per mille sign multiplies by.
  int shift_ = 0;
  bool always_point_ = false;
  bool reads_plain_numbers_ = false;
};

}  // namespace tenon
