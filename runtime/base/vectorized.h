#pragma once

namespace tenon {

#ifdef __x86_64__
template <class Loop>
[[gnu::target("avx2"), gnu::flatten]] void WithAvx2(const Loop& loop) {
  loop();
}
#endif

/// Runs a plain loop, compiled for the widest vectors that this processor has.
template <class Loop>
void Vectorized(const Loop& loop) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return WithAvx2(loop);
#endif
  loop();
}

}  // namespace tenon
