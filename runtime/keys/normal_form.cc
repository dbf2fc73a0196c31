#include "runtime/keys/normal_form.h"

#include <arrow/array/array_base.h>
#include <arrow/extension_type.h>
#include <arrow/type_traits.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/inferred.h"
#include "runtime/values/numeric.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

using arrow::ArrayData;
using arrow::Type;
using Words = std::vector<uint64_t>;

template <class T, class Convert>
Words Map(const ArrayData& data, Convert convert) {
  Words words(data.length);
  const T* values = data.GetValues<T>(1);
  for (int64_t i = 0; i < data.length; ++i) words[i] = convert(values[i]);
  return words;
}

template <class T>
Words Widen(const ArrayData& data) {
  return Map<T>(data, [](T value) { return static_cast<uint64_t>(value); });
}

uint64_t DoubleWord(double value) {
  // Adding zero turns -0.0 into 0.0.
  return std::bit_cast<uint64_t>(std::isnan(value) ? std::numeric_limits<double>::quiet_NaN()
                                                   : value + 0.0);
}

/// Gives integers sign-extended, floats as the bits of a double, and decimals' low words.
Words ToWords(const ArrayData& data) {
  Words words;
  switch (data.type->id()) {
    case Type::NA:
      return Words(data.length);
    case Type::BOOL:
      for (int64_t i = 0; i < data.length; ++i) {
        words.push_back(arrow::bit_util::GetBit(data.buffers[1]->data(), data.offset + i));
      }
      return words;
    case Type::HALF_FLOAT:
      return Map<uint16_t>(data, [](uint16_t bits) {
        return DoubleWord(arrow::util::Float16::FromBits(bits).ToDouble());
      });
    case Type::FLOAT:
      return Map<float>(data, DoubleWord);
    case Type::DOUBLE:
      return Map<double>(data, DoubleWord);
    case Type::DECIMAL128:
      return Map<std::array<uint64_t, 2>>(data, [](const auto& halves) { return halves[0]; });
    case Type::INT8:
      return Widen<int8_t>(data);
    case Type::INT16:
      return Widen<int16_t>(data);
    case Type::UINT8:
      return Widen<uint8_t>(data);
    case Type::UINT16:
      return Widen<uint16_t>(data);
    case Type::UINT32:
      return Widen<uint32_t>(data);
    default:
      return data.type->bit_width() == 32 ? Widen<int32_t>(data) : Widen<int64_t>(data);
  }
}

NormalColumn AsWords(const Column& column) {
  const ArrayData& data = *column->data();
  if (data.type->bit_width() == 64 && data.type->id() != Type::DOUBLE) {
    return {.words = data.GetValues<uint64_t>(1), .owner = column};
  }
  auto words = std::make_shared<Words>(ToWords(data));
  return {.words = words->data(), .owner = words, .extra_bytes = 8 * data.length};
}

/// Writes numbers of any kind so that equal values have equal bytes: one that an int64 holds as
/// PackWord does, any other as m * 2^twos * 5^fives with m not divisible by 2 or 5.
class NumberWriter {
 public:
  /// If it `rounds`, a number that is not whole is written as its nearest double.
  NumberWriter(int64_t rows, bool rounds) : rounds_(rounds) { packed_.offsets.reserve(rows + 1); }

  void Decimal(Int128 unscaled, int scale) {
    const bool whole =
        !rounds_ || scale == 0 ||
        (scale > 0 && scale <= kMaxDecimalDigits && unscaled % kPowersOfTen[scale] == 0);
    whole ? Exact(unscaled, -scale, -scale) : Double(DecimalToDouble(unscaled, scale));
  }

  void Exact(__int128_t m, int twos, int fives) {
    if (m == 0 || (twos == 0 && fives == 0 && m == static_cast<int64_t>(m))) {
      return Word(static_cast<int64_t>(m));
    }
    for (; m % 2 == 0; m /= 2) ++twos;
    for (; m % 5 == 0; m /= 5) ++fives;
    if (twos >= 0 && fives >= 0 && twos < 64 && fives < 28) {
      __int128_t whole = m;
      auto fits = [&] { return whole == static_cast<int64_t>(whole); };
      for (int i = 0; i < fives && fits(); ++i) whole *= 5;
      for (int i = 0; i < twos && fits(); ++i) whole *= 2;
      if (fits()) return Word(static_cast<int64_t>(whole));
    }
    Factors(&m, sizeof m, twos, fives);
  }

  void Double(double value) {
    if (std::abs(value) < 0x1p63 && value == std::trunc(value)) {
      return Word(static_cast<int64_t>(value));
    }
    if (!std::isfinite(value)) return Factors(&value, sizeof value, 0, 0);
    int exponent = 0;
    const double fraction = std::frexp(value, &exponent);
    Exact(static_cast<int64_t>(std::ldexp(fraction, 53)), exponent - 53, 0);
  }

  void Wide(arrow::Decimal256 m, int scale) {
    int twos = -scale;
    int fives = -scale;
    for (auto [factor, count] : {std::pair{2, &twos}, std::pair{5, &fives}}) {
      for (; m != 0 && (m / factor) * factor == m; m /= factor) ++*count;
    }
    const auto words = m.little_endian_array();
    const auto fill = static_cast<uint64_t>(static_cast<int64_t>(words[1]) >> 63);
    if (words[2] != fill || words[3] != fill) return Factors(&words, sizeof words, twos, fives);
    Exact(static_cast<__int128_t>(static_cast<__uint128_t>(words[1]) << 64 | words[0]), twos,
          fives);
  }

  void Word(int64_t value) {
    std::array<char, kMaxPackedWord> text{};
    Append(text.data(), PackWord(value, text.data()) - text.data());
    End();
  }

  NormalColumn Finish() { return PackedBytes::Share(std::move(packed_)); }

 private:
  /// Longer than any packed word, so never equal to one.
  void Factors(const void* m, size_t size, int twos, int fives) {
    const std::array<int16_t, 2> powers = {static_cast<int16_t>(twos), static_cast<int16_t>(fives)};
    Append(m, size);
    Append(&powers, sizeof powers);
    End();
  }

  void Append(const void* data, size_t size) {
    const auto* start = static_cast<const char*>(data);
    packed_.bytes.insert(packed_.bytes.end(), start, start + size);
  }

  void End() { packed_.offsets.push_back(static_cast<int32_t>(packed_.bytes.size())); }

  const bool rounds_;
  PackedBytes packed_;
};

NormalColumn AsNumbers(const Column& column, const KeyColumn& key) {
  const ArrayData& data = *column->data();
  const Type::type id = data.type->id();
  NumberWriter writer(data.length, key.form == KeyForm::kRounded);
  if (IsNumeric(*data.type)) {
    const Values<Numeric> values(*column);
    for (int64_t i = 0; i < data.length; ++i) {
      const Numeric value = values[i];
      value.finite() ? writer.Decimal(value.unscaled(), value.scale())
                     : writer.Double(std::bit_cast<double>(DoubleWord(value.ToDouble())));
    }
    return writer.Finish();
  }
  if (arrow::is_decimal(id)) {
    const auto& type = static_cast<const arrow::DecimalType&>(*data.type);
    const uint8_t* value = data.buffers[1]->data() + data.offset * type.byte_width();
    for (int64_t i = 0; i < data.length; ++i, value += type.byte_width()) {
      __int128_t unscaled = 0;
      if (id == Type::DECIMAL256) {
        writer.Wide(arrow::Decimal256(value), type.scale());
        continue;
      }
      std::memcpy(&unscaled, value, sizeof unscaled);
      writer.Decimal(unscaled, type.scale());
    }
    return writer.Finish();
  }
  for (uint64_t word : ToWords(data)) {
    if (arrow::is_floating(id)) {
      writer.Double(std::bit_cast<double>(word));
    } else {
      const __int128_t value = id == Type::UINT64 ? word : __int128_t{static_cast<int64_t>(word)};
      writer.Exact(value * key.scale, 0, 0);
    }
  }
  return writer.Finish();
}

Result<NormalColumn> AsBytes(Column column) {
  int64_t extra_bytes = 0;
  if (!arrow::is_binary_like(column->type_id())) {
    ARROW_ASSIGN_OR_RAISE(column, FormatColumn(column));
    extra_bytes = Batch{column->length(), {column}}.Bytes();
  }
  const ArrayData& data = *column->data();
  const char* bytes = data.GetValues<char>(2, 0);
  return NormalColumn{nullptr, data.GetValues<int32_t>(1), bytes ? bytes : "", column, extra_bytes};
}

}  // namespace

NormalColumn PackedBytes::Share(PackedBytes packed) {
  auto owner = std::make_shared<PackedBytes>(std::move(packed));
  const auto size = static_cast<int64_t>(4 * owner->offsets.capacity() + owner->bytes.capacity());
  return {nullptr, owner->offsets.data(), owner->bytes.data(), owner, size};
}

Result<NormalColumn> Normalize(Column column, const KeyColumn& key) {
  if (column->type_id() == Type::NA) return AsWords(column);
  if (column->type_id() == Type::EXTENSION) {
    ARROW_ASSIGN_OR_RAISE(column, Plain(column));
  }
  if (column->type_id() == Type::STRING && key.form != KeyForm::kBytes) {
    const auto read = [](std::string_view text) -> int64_t {
      return RankOf(text, Reading::kTimeOfDay);
    };
    ARROW_ASSIGN_OR_RAISE(column,
                          (MapColumn<std::string_view, int64_t>(*column, TimeType(), read)));
  }
  switch (key.form) {
    case KeyForm::kInteger:
    case KeyForm::kDouble:
      return AsWords(column);
    case KeyForm::kNumber:
    case KeyForm::kRounded:
    case KeyForm::kInstant:
      return AsNumbers(column, key);
    default:
      return AsBytes(column);
  }
}

}  // namespace tenon
