#include "runtime/connectors/files/columnar/snappy.h"

#include <arrow/util/compression.h>
#include <gtest/gtest.h>
#include <parquet/exception.h>

#include <optional>
#include <random>

namespace tenon {
namespace {

using Block = std::vector<uint8_t>;

/// Noise, runs and repeats of every length and distance.
Block RandomBytes(std::mt19937& random) {
  Block bytes;
  for (size_t parts = random() % 60; parts > 0; --parts) {
    const size_t length = random() % (random() % 8 == 0 ? 3000 : 24);
    const size_t back = bytes.empty() || random() % 2 == 0
                            ? 0
                            : 1 + random() % (random() % 3 == 0 ? 1 : bytes.size());
    for (size_t i = 0; i < length; ++i)
      bytes.push_back(back == 0 ? random() : bytes[bytes.size() - back]);
  }
  return bytes;
}

std::optional<Block> Decode(const Block& block) {
  try {
    Block room;
    const Bytes bytes = DecodeSnappy(block, room);
    return Block(bytes.begin(), bytes.end());
  } catch (const parquet::ParquetException&) {
    return std::nullopt;
  }
}

TEST(Snappy, AgreesWithTheLibraryOnWholeAndDamagedBlocks) {
  const auto library = arrow::util::Codec::Create(arrow::Compression::SNAPPY).ValueOrDie();
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const Block bytes = RandomBytes(random);
    Block block(library->MaxCompressedLen(std::ssize(bytes), bytes.data()));
    block.resize(
        *library->Compress(std::ssize(bytes), bytes.data(), std::ssize(block), block.data()));
    ASSERT_EQ(Decode(block), bytes) << seed;

    block[random() % block.size()] = random();
    if (seed % 4 == 0) block.resize(1 + random() % block.size());
    std::optional<Block> want = Block(1 << 18);
    const auto size =
        library->Decompress(std::ssize(block), block.data(), std::ssize(*want), want->data());
    size.ok() ? want->resize(*size) : want.reset();
    ASSERT_EQ(Decode(block), want) << seed;
  }
}

}  // namespace
}  // namespace tenon
