#pragma once

namespace tenon {

/// A command's exit status.
enum class Exit {
  kDone = 0,
  kFailed = 1,
  /// Bad usage or an invalid pipeline, found before any row moved.
  kInvalid = 2,
  /// The coordinator is out of reach, so the outcome is unknown.
  kLost = 3,
  kInterrupted = 130,
};

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kOrderlyShutdown = true;
#else
constexpr bool kOrderlyShutdown = false;
#endif

/// Ends the process now, since the kernel frees threads and memory faster than destructors do.
/// Under sanitizers, which check those destructors, it gives `status` back.
Exit Leave(Exit status);

/// Keeps files that open later from taking the place of a closed standard stream, and turns a
/// closed pipe or a file size limit from a signal into an error.
void PrepareProcess();

}  // namespace tenon
