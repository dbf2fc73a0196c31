#pragma once

#include <dlfcn.h>

#include <string>

namespace tenon {

/// A library that is loaded on first use, so that other jobs start without it. It is never closed.
/// Derive a table of its functions from this, and look at `failure` before calling any.
struct SharedLibrary {
  explicit SharedLibrary(const char* file) : handle(dlopen(file, RTLD_LAZY | RTLD_LOCAL)) {}

  template <class Function>
  Function Find(const char* name) {
    void* found = handle != nullptr ? dlsym(handle, name) : nullptr;
    if (found == nullptr && failure.empty()) failure = dlerror();
    return reinterpret_cast<Function>(found);
  }

  void* handle;
  std::string failure;
};

/// Declares the member `name` for the C function `prefix##name`.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name of a member.
#define TENON_IMPORT(prefix, name) \
  decltype(&prefix##name) name = Find<decltype(&prefix##name)>(#prefix #name)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tenon
