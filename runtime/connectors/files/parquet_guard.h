#pragma once

#include <parquet/exception.h>

#include <exception>
#include <type_traits>

#include "runtime/base/status.h"

namespace tenon {

/// Runs `work`, which gives a Status or a Result, and turns what the Parquet library throws into
/// an error of that type.
template <class Work>
std::invoke_result_t<Work> GuardParquet(Work work) {
  try {
    return work();
  } catch (const parquet::ParquetStatusException& error) {
    return error.status();
  } catch (const std::exception& error) {
    return Status::IOError(error.what());
  }
}

}  // namespace tenon
