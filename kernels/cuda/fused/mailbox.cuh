// Numbers that one block hands to another through the L2 cache, without a barrier or a fence.
//
// A slot is 8 or 16 aligned bytes, which PTX promises to move as one if they are accessed as .b64
// or .b128. Its last bit is the parity of the round, so a reader knows from the data itself that it
// is new; a separate flag would take twice the trips. So every slot must be written in every round,
// and not before all its readers have had the last one.
#pragma once

// Before CUDA 12.3 there is no .b128, so 16 bytes travel as two halves with a parity bit each.
#ifndef MNISTTRAIN_HAS_B128
#define MNISTTRAIN_HAS_B128 (CUDART_VERSION >= 12030)
#endif

namespace mnisttrain::fused {

template <class Slot>
class Mailbox {
 public:
  // The slots are zeros before round 0.
  __device__ Mailbox(float* slots, int round)
      : slots_(reinterpret_cast<Slot*>(slots)), parity_(~round & 1) {}

  __device__ __forceinline__ void send(unsigned index, const Slot& slot) const {
    Letter letter{.slot = slot};
    for (int w = kFirstMarked; w <= kLast; w += 2)
      letter.words[w] = (letter.words[w] & ~1U) | parity_;
    store(slots_ + index, letter.words);
  }

  __device__ __forceinline__ Slot receive(unsigned index) const {
    Slot slot[1];
    receive(index, index + 1, slot);
    return slot[0];
  }

  // Adds up the slots first, first + 32, and so on below `end`, waiting for kAtOnce at a time.
  template <int kAtOnce>
  __device__ __forceinline__ Slot sum(unsigned first, unsigned end) const {
    Slot total{};
#pragma unroll 1
    for (; first < end; first += 32 * kAtOnce) {
      Slot parts[kAtOnce];
      receive(first, end, parts);
      for (const Slot& part : parts) total += part;
    }
    return total;
  }

  // The same for several sums, of `parts` slots each. Passes one after another to `take`.
  template <int kAtOnce, class Take>
  __device__ __forceinline__ void for_each_sum(unsigned first, unsigned end, int parts,
                                               Take take) const {
    Slot total{};
    int missing = parts;
#pragma unroll 1
    for (; first < end; first += 32 * kAtOnce) {
      Slot slots[kAtOnce];
      receive(first, end, slots);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (32 * i >= static_cast<int>(end - first)) break;
        total += slots[i];
        if (--missing > 0) continue;
        take(total);
        total = {}, missing = parts;
      }
    }
  }

 private:
  static constexpr int kLast = sizeof(Slot) / 4 - 1;
  static constexpr int kFirstMarked = MNISTTRAIN_HAS_B128 ? kLast : 1;  // with a parity bit

  union Letter {
    unsigned words[kLast + 1];
    Slot slot;
  };

  // Waits for kCount such slots. Those from `end` on, which is past `first`, are zeros.
  template <int kCount>
  __device__ __forceinline__ void receive(unsigned first, unsigned end,
                                          Slot (&slots)[kCount]) const {
    const Slot* from = slots_ + first;
    Letter letters[kCount]{};
    for (Letter& letter : letters) letter.words[kFirstMarked] = letter.words[kLast] = parity_;
    unsigned stale;
    do {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (i == 0 || 32 * i < static_cast<int>(end - first)) load(from + 32 * i, letters[i].words);
      }
      stale = 0;
      for (const Letter& letter : letters) {  // stale |= word ^ parity, which nvcc makes three of
        for (int w = kFirstMarked; w <= kLast; w += 2)
          asm("lop3.b32 %0, %0, %1, %2, 0xf6;" : "+r"(stale) : "r"(letter.words[w]), "r"(parity_));
      }
    } while (stale & 1);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      for (int w = kFirstMarked; w <= kLast; w += 2) letters[i].words[w] &= ~1U;
      slots[i] = letters[i].slot;
    }
  }

  static __device__ __forceinline__ void store(Slot* to, const unsigned (&w)[kLast + 1]) {
    if constexpr (kFirstMarked == 3) {
      asm volatile(
          "{ .reg .b64 low, high; .reg .b128 all; mov.b64 low, {%1, %2}; mov.b64 high, {%3, %4};"
          "  mov.b128 all, {low, high}; st.relaxed.gpu.global.b128 [%0], all; }" ::"l"(to),
          "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]));
    } else {
      for (int i = 0; i < kLast; i += 2) {
        asm volatile(
            "{ .reg .b64 all; mov.b64 all, {%1, %2}; st.relaxed.gpu.global.b64 [%0], all; }" ::"l"(
                reinterpret_cast<unsigned*>(to) + i),
            "r"(w[i]), "r"(w[i + 1]));
      }
    }
  }

  static __device__ __forceinline__ void load(const Slot* from, unsigned (&w)[kLast + 1]) {
    if constexpr (kFirstMarked == 3) {
      asm volatile(
          "{ .reg .b64 low, high; .reg .b128 all; ld.relaxed.gpu.global.b128 all, [%4];"
          "  mov.b128 {low, high}, all; mov.b64 {%0, %1}, low; mov.b64 {%2, %3}, high; }"
          : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
          : "l"(from));
    } else {
      for (int i = 0; i < kLast; i += 2) {
        asm volatile(
            "{ .reg .b64 all; ld.relaxed.gpu.global.b64 all, [%2]; mov.b64 {%0, %1}, all; }"
            : "=r"(w[i]), "=r"(w[i + 1])
            : "l"(reinterpret_cast<const unsigned*>(from) + i));
      }
    }
  }

  Slot* slots_;
  unsigned parity_;
};

}  // namespace mnisttrain::fused
