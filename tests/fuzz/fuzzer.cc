#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const char* const parser = std::getenv("TENON_FUZZ");
  const tenon::Status status = tenon::fuzz::Try(parser != nullptr ? parser : "",
                                                {reinterpret_cast<const char*>(bytes), size});
  if (!status.ok()) status.Abort();
  return 0;
}
