// A first hidden layer, shared out by columns: a thread has the weights into its own units. They
// meet the images as lists of the pixels that are not zero.
#pragma once

#include <array>
#include <vector>

#include "kernels/cpu/fused/lists.h"
#include "kernels/cpu/runtime/threads.h"
#include "kernels/steps.h"

namespace mnisttrain::resident {

using Batch = std::span<const int>;  // the indices of its examples

class FirstLayer {
 public:
  FirstLayer(const StepShape& shape, const StepMemory& memory, int parts, Range listers);

  static double bytes(const StepShape& shape);

  // Copies a part's weights and moments from the model's arrays, or back to them.
  void exchange_weights(int part, bool inwards) const;

  // Learns from this batch, unless `update` is null, and goes forward on the next, in one pass over
  // the part's weights:   W -= Xᵀ · dY,  then  Y = X · W
  void train(int part, Matrix dy, const Update* update, Matrix y) const;

  // Follows `train`. Lists a thread's share of the batch after the next, and fetches one more.
  void list_pixels(int thread, Batch later, Batch to_fetch) const;

  // The next batch becomes this one.
  void advance() { ++round_; }

 private:
  static constexpr int kListedBatches = 3;  // this one, the next, and one that is being listed

  // Some columns, few enough that a tile of their weights fits the L1 cache.
  struct Panel {
    Range units;  // among those of its part
    float* tiles;
    int width = round_up(units.size(), kLineFloats);
  };

  struct Part {
    Range units;
    std::shared_ptr<float[]> tiles, dy, dw;  // of all its panels, of one, and of one tile
    std::vector<Panel> panels{};
  };

  // The values of a tile, and right after them their moments.
  Matrix tile_of(const Panel& panel, int tile, int array = 0) const;

  // [bands of kTile images, tiles], for the batch that is so many after this one.
  ListedTile* lists_of(int ahead) const { return lists_[(round_ + ahead) % kListedBatches].get(); }

  void train_panel(int part, const Panel& panel, Matrix dy, const Update* update, Matrix y) const;

  Layer layer_;
  StepMemory memory_;
  int arrays_, tiles_ = ceil_div(layer_.inputs, kTile);
  std::vector<Part> parts_;
  Range listers_;
  std::array<std::shared_ptr<ListedTile[]>, kListedBatches> lists_;
  std::size_t round_ = 0;
};

}  // namespace mnisttrain::resident
