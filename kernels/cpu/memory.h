#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <new>

#include "support/arithmetic.h"

namespace mnisttrain {

// Uninitialised memory on a cache line's boundary. Larger arrays ask for huge pages: a column of a
// matrix otherwise takes a TLB entry for every few cells.
template <class T>
std::shared_ptr<T[]> allocate_aligned(std::size_t count) {
  constexpr int kHugePage = 2 << 20;
  const bool huge = count * sizeof(T) >= kHugePage / 8;
  const int alignment = huge ? kHugePage : 64;
  const std::size_t bytes = round_up(count * sizeof(T), alignment);
  void* data = operator new(bytes, std::align_val_t(alignment));
  if (huge) ::madvise(data, bytes, MADV_HUGEPAGE);
  return {static_cast<T*>(data),
          [=](T* doomed) { operator delete(doomed, std::align_val_t(alignment)); }};
}

}  // namespace mnisttrain
