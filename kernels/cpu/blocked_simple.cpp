// blocked_simple: the loops of `broadcast`, on one square tile at a time.
//
// A cache is a small, fast memory that keeps what was read last. `broadcast` reads all of B for
// each row of C, so a large B has left the cache before it is needed again. A tile of B is small
// enough to stay there while it serves a whole tile of rows, so each float from further away is
// used `tile` times.
//
// What limits it: the two loads and the store for each multiply-add are still there, and short
// rows spend more of their time starting and ending loops. It wins only once B outgrows the cache.
#include <algorithm>

#include "kernels/gemm.h"
#include "support/vectorise.h"

namespace mnisttrain {
namespace {

FOR_EACH_VECTOR_WIDTH void multiply_tiles(Product p) {
  for (int i = 0; i < p.m(); ++i) {
    float* __restrict row = p.c.row(i);
    for (int j = 0; j < p.n(); ++j) row[j] = p.beta == 0 ? 0 : p.beta * row[j];
    for (int k = 0; k < p.k(); ++k) {
      const float scale = p.alpha * p.a(i, k);
      for (int j = 0; j < p.n(); ++j) row[j] += scale * p.b(k, j);
    }
  }
}

class BlockedSimple final : public Gemm {
 public:
  explicit BlockedSimple(int tile) : tile_(tile) {}

  Facts facts() const override { return {{"tile", std::to_string(tile_)}}; }

 private:
  void multiply(const Product& p) override {
    for (int i = 0; i < p.m(); i += tile_) {
      for (int j = 0; j < p.n(); j += tile_) {
        for (int k = 0; k == 0 || k < p.k(); k += tile_) {  // the first pass also applies beta
          const int rows = std::min(tile_, p.m() - i);
          const int cols = std::min(tile_, p.n() - j);
          const int depth = std::min(tile_, p.k() - k);
          multiply_tiles({p.a.block(i, k, rows, depth), p.b.block(k, j, depth, cols),
                          p.c.block(i, j, rows, cols), p.alpha, k == 0 ? p.beta : 1});
        }
      }
    }
  }

  int tile_;
};

}  // namespace

std::unique_ptr<Gemm> make_blocked_simple(const GemmSetup& setup) {
  return std::make_unique<BlockedSimple>(setup.options.tile.value_or(128));
}

}  // namespace mnisttrain
