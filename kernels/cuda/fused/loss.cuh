// From the blocks' parts of the logits to the loss's gradient. Every other block waits meanwhile,
// so what counts here is the number of instructions.
//
// One set of slots is enough for each of the two mailboxes. A warp sends a row's next logits only
// after it has received that row's dZ, which was made from the last ones. And the next dZ needs
// those logits, which need every block's part in the next chunk, which follows its receipt of this
// dZ.
#pragma once

#include <cfloat>

#include "kernels/cuda/fused/mailbox.cuh"
#include "kernels/cuda/fused/tiles.cuh"

namespace mnisttrain::fused {

// A slot of logits has classes c and c + 8 of a pair of rows, as a lane holds them in two tiles.
template <int kRows>
class Loss {
 public:
  __device__ Loss(const Launch& launch, float* shared, int layer = 0)
      : gradients(shared + launch.plan_of(layer).logit_gradients_at),
        launch_(launch),
        plan_(launch.plan_of(layer)) {}

  // A part of Zᵀ, for a band and the warp's eight rows.
  __device__ __forceinline__ void send_logits(int part, int band, const Floats<4>& z,
                                              const Chunk& chunk) const {
    const unsigned pair = 4 * warp() + lane() % 4;
    Mailbox<Floats<4>>(launch_.partial_logits, chunk.index)
        .send(((pair * plan_.logit_parts + part) * plan_.bands + band) * 8 + lane() / 4, z);
  }

  // The pairs of rows are dealt out to the blocks, a warp each.
  __device__ __forceinline__ void find_gradients(const Chunk& chunk) {
#pragma unroll 1
    for (unsigned pair = first_pair(); pair < kRows / 2; pair += kWarps * plan_.blocks) {
      const Truth truth = truth_of(pair, chunk);
      softmax(pair, add_up_logits(pair, chunk), truth, chunk);
    }
  }

  // Each warp gets those of its own rows.
  __device__ __forceinline__ void receive_gradients(const Chunk& chunk) const {
    receive_gradients(chunk, [&](int group, Tile dz) { gradients.own(group) = dz; });
  }

  // The same for a block that keeps them elsewhere.
  template <class Keep>
  __device__ __forceinline__ void receive_gradients(const Chunk& chunk, Keep keep) const {
    __syncthreads();  // only for speed: asking too early would slow the cache down
    if (!warp_has_rows<kRows>()) return;
    const Mailbox<TwoTiles> inbox(launch_.logit_gradients, chunk.index);
#pragma unroll 1
    for (int band = 0; band < plan_.bands; ++band) {
      const TwoTiles dz = inbox.receive((warp() * plan_.bands + band) * 32 + lane());
      for (int i = 0; i < 2; ++i) keep(2 * band + i, dz.at[i]);
    }
  }

  __device__ void store_tally() const {
    Tally total = tally_;
    for (int step = 1; step < 32; step *= 2) {
      total.loss += __shfl_xor_sync(kWholeWarp, total.loss, step);
      total.correct += __shfl_xor_sync(kWholeWarp, total.correct, step);
    }
    if (lane() != 0 || 2 * first_pair() >= min(kRows, plan_.batch_size)) return;
    launch_.memory.tallies[first_pair()].loss += total.loss;
    launch_.memory.tallies[first_pair()].correct += total.correct;
  }

  const TileMatrix<kRows> gradients;  // dZᵀ, of the summed loss

 private:
  // What the labels say about this lane's slot. Padding has a weight of 0.
  struct Truth {
    int labels[2];
    Floats<4> weights, targets;
  };

  __device__ unsigned band() const { return (lane() / 8) & (plan_.bands - 1); }
  __device__ int class_of(int i) const { return band() * kBand + i / 2 * 8 + lane() % 8; }

  __device__ __forceinline__ Truth truth_of(unsigned pair, const Chunk& chunk) const {
    const int2 labels =
        __ldg(reinterpret_cast<const int2*>(launch_.labels) + (chunk.index * kRows / 2 + pair));
    Truth truth{{labels.x, labels.y}};
    for (int i = 0; i < 4; ++i) {
      const int label = truth.labels[i % 2];
      truth.weights.at[i] = (label >= 0) & (class_of(i) < plan_.last.outputs);
      truth.targets.at[i] =
          truth.weights.at[i] * spread_ + (class_of(i) == label) * (1 - plan_.label_smoothing);
      // Computes them now, and not after the wait.
      asm volatile("" : "+f"(truth.weights.at[i]), "+f"(truth.targets.at[i]));
    }
    return truth;
  }

  __device__ unsigned first_pair() const { return warp() * plan_.blocks + block(plan_); }

  // A part's slots for a pair take this many lanes; further lanes read the next part.
  __device__ unsigned class_lanes() const { return 8 * plan_.bands; }

  __device__ __forceinline__ Floats<4> add_up_logits(unsigned pair, const Chunk& chunk) const {
    constexpr int kAtOnce = 9;  // one trip for an H100's 33 teams
    const Mailbox<Floats<4>> inbox(launch_.partial_logits, chunk.index);
    const unsigned slots = plan_.logit_parts * class_lanes(), end = (pair + 1) * slots;
    Floats<4> z = inbox.sum<kAtOnce>(end - slots + lane(), end);
#pragma unroll
    for (unsigned step = 16; step >= 8; step /= 2) {
      if (step < class_lanes()) break;
      for (float& value : z.at) value += __shfl_xor_sync(kWholeWarp, value, step);
    }
    return z;
  }

  // For both rows, over all classes.
  template <class Combine>
  __device__ __forceinline__ Floats<2> reduce(const Floats<4>& x, Combine combine) const {
    Floats<2> total{combine(x.at[0], x.at[2]), combine(x.at[1], x.at[3])};
#pragma unroll
    for (unsigned step = 1; step < 32; step *= 2) {
      if (step >= 8 && step >= class_lanes()) break;
      for (float& value : total.at)
        value = combine(value, __shfl_xor_sync(kWholeWarp, value, step));
    }
    return total;
  }

  // Sends dZ = softmax(Z) − target, and only then tallies.
  __device__ __forceinline__ void softmax(unsigned pair, Floats<4> z, const Truth& truth,
                                          const Chunk& chunk) {
    for (int i = 0; i < 4; ++i) z.at[i] = class_of(i) < plan_.last.outputs ? z.at[i] : -FLT_MAX;
    const Floats<2> top = reduce(z, [](float x, float y) { return fmaxf(x, y); });
    Floats<4> dz;
    for (int i = 0; i < 4; ++i) dz.at[i] = __expf(z.at[i] -= top.at[i % 2]);
    const Floats<2> sum = reduce(dz, [](float x, float y) { return x + y; });
    for (int i = 0; i < 4; ++i)
      dz.at[i] = dz.at[i] * truth.weights.at[i] * (1 / sum.at[i % 2]) - truth.targets.at[i];
    const bool speaks = lane() < class_lanes();
    if (speaks) {
      Mailbox<TwoTiles>(launch_.logit_gradients, chunk.index)
          .send((pair / 4 * plan_.bands + band()) * 32 + lane() % 8 * 4 + pair % 4, split(dz));
    }

    float loss = 0;
    int hits = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int label = truth.labels[i % 2];
      const auto beats_label = [&](int j) { return (z.at[j] == 0) & (class_of(j) < label); };
      const bool beaten = __any_sync(kWholeWarp, beats_label(i % 2) | beats_label(i % 2 + 2));
      loss += truth.targets.at[i] * (__logf(sum.at[i % 2]) - z.at[i]);
      hits += (class_of(i) == label) & (z.at[i] == 0) & !beaten;
    }
    tally_.loss += speaks ? loss : 0;
    tally_.correct += speaks ? hits : 0;
  }

  const Launch& launch_;
  const Plan& plan_;
  float spread_ = plan_.label_smoothing / plan_.last.outputs;
  Tally tally_;  // this lane's part
};

}  // namespace mnisttrain::fused
