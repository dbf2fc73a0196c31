#include "runtime/connectors/files/columnar/snappy.h"

#include <arrow/util/compression.h>
#include <gtest/gtest.h>
#include <parquet/exception.h>

#include <optional>
#include <random>

namespace tenon {
namespace {

using Data = std::vector<uint8_t>;

/// New bytes mixed with repeats of every length and distance.
Data Draw(std::mt19937& random) {
  Data data;
  const size_t size = random() % (size_t{2} << random() % 17);
  while (data.size() < size) {
    const size_t distance = 1 + random() % (size_t{1} << random() % 12);
    const bool repeats = distance <= data.size() && random() % 2 == 0;
    for (size_t left = 1 + random() % (size_t{1} << random() % 9); left > 0; --left) {
      data.push_back(repeats ? data[data.size() - distance] : random());
    }
  }
  return data;
}

std::optional<Data> Decoded(const Data& compressed) {
  try {
    SnappyDecoder decoder;
    const Bytes bytes = decoder.Decode(compressed);
    return Data(bytes.begin(), bytes.end());
  } catch (const parquet::ParquetException&) {
    return std::nullopt;
  }
}

TEST(Snappy, AgreesWithTheLibraryOnSoundAndDamagedData) {
  const auto codec = arrow::util::Codec::Create(arrow::Compression::SNAPPY).ValueOrDie();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run has the same.
  Data room(1 << 22);
  for (int round = 0; round < 2000; ++round) {
    const Data data = Draw(random);
    Data packed(codec->MaxCompressedLen(std::ssize(data), data.data()));
    packed.resize(
        *codec->Compress(std::ssize(data), data.data(), std::ssize(packed), packed.data()));
    ASSERT_EQ(Decoded(packed), data) << round;

    packed[random() % packed.size()] = random();
    if (round % 4 == 0) packed.pop_back();
    const auto size =
        codec->Decompress(std::ssize(packed), packed.data(), std::ssize(room), room.data());
    ASSERT_EQ(Decoded(packed),
              size.ok() ? std::optional(Data(room.begin(), room.begin() + *size)) : std::nullopt)
        << round;
  }
}

TEST(Snappy, ReadsADistanceOfFourBytes) {
  EXPECT_EQ(Decoded({5, 4, 'a', 'b', 11, 2, 0, 0, 0}), Data({'a', 'b', 'a', 'b', 'a'}));
}

}  // namespace
}  // namespace tenon
