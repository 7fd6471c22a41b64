// Numbers that one block hands to another through the L2 cache, without a barrier or a fence.
//
// A slot is 8 or 16 aligned bytes, which the hardware moves as one, though PTX promises that only
// from CUDA 12.3 on, for the same instruction spelt .b128. Its last bit is the parity of the round,
// so a reader knows from the data itself that it is new; a separate flag would take twice the
// trips. So every slot must be written in every round, and not before all its readers have had the
// last one.
#pragma once

namespace mnisttrain::fused {

template <class Slot>
class Mailbox {
 public:
  // The slots are zeros before round 0.
  __device__ Mailbox(float* slots, int round)
      : slots_(reinterpret_cast<Slot*>(slots)), parity_(~round & 1) {}

  __device__ __forceinline__ void send(unsigned index, const Slot& slot) const {
    Letter letter{.slot = slot};
    letter.words[kLast] = (letter.words[kLast] & ~1U) | parity_;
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

 private:
  static constexpr int kLast = sizeof(Slot) / 4 - 1;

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
    for (Letter& letter : letters) letter.words[kLast] = parity_;
    unsigned stale;
    do {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (i == 0 || 32 * i < static_cast<int>(end - first)) load(from + 32 * i, letters[i].words);
      }
      stale = 0;
      for (const Letter& letter : letters) {  // stale |= word ^ parity, which nvcc makes three of
        asm("lop3.b32 %0, %0, %1, %2, 0xf6;"
            : "+r"(stale)
            : "r"(letter.words[kLast]), "r"(parity_));
      }
    } while (stale & 1);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      letters[i].words[kLast] &= ~1U;
      slots[i] = letters[i].slot;
    }
  }

  static __device__ __forceinline__ void store(Slot* to, const unsigned (&w)[2]) {
    asm volatile("st.relaxed.gpu.global.v2.u32 [%0], {%1, %2};" ::"l"(to), "r"(w[0]), "r"(w[1]));
  }
  static __device__ __forceinline__ void store(Slot* to, const unsigned (&w)[4]) {
    asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(w[0]),
                 "r"(w[1]), "r"(w[2]), "r"(w[3]));
  }
  static __device__ __forceinline__ void load(const Slot* from, unsigned (&w)[2]) {
    asm volatile("ld.relaxed.gpu.global.v2.u32 {%0, %1}, [%2];"
                 : "=r"(w[0]), "=r"(w[1])
                 : "l"(from));
  }
  static __device__ __forceinline__ void load(const Slot* from, unsigned (&w)[4]) {
    asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(from));
  }

  Slot* slots_;
  unsigned parity_;
};

}  // namespace mnisttrain::fused
