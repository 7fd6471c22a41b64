#include "kernels/own/call.h"

#include <algorithm>

#include "kernels/worker/watch.h"
#include "kernels/worker/worker.h"
#include "support/arithmetic.h"
#include "support/random.h"
#include "support/text.h"

namespace mnisttrain::own {
namespace {

constexpr int kMostParameters = 16;
constexpr long long kDefaultStream = 2;  // cudaStreamPerThread

// A product of small integers, which any precision gets exactly. Its three sizes differ, and each
// matrix has room for a kernel that takes them in another order.
class Experiment {
 public:
  Experiment(int unit, Device& device) : unit_(unit), device_(device) {
    Random random(0, Purpose::kMatrices);
    for (float& value : values_) value = static_cast<float>(random.below(9) - 4);
  }

  // The share of sampled cells that are right. A transposed operand is a bug and no reading, but it
  // shows that the rest was understood, so it counts a little less.
  double score(const Loaded& loaded, const Reading& reading) {
    const bool square = reading.has("size");
    const int m = square ? unit_ : 2 * unit_, n = unit_, k = square ? unit_ : 4 * unit_;
    const auto a = [&](const float* base, bool flipped) {
      return Operand{base, m, k, flipped ? m : k, flipped};
    };
    const auto b = [&](const float* base, bool flipped) {
      return Operand{base + room_, k, n, flipped ? k : n, flipped};
    };
    operands_.upload(values_);  // which a wrong reading may have written to
    c_.zero();
    const Product product{
        a(operands_.data(), false), b(operands_.data(), false), {c_.data(), m, n}};
    const Watchdog watchdog(product.shape());
    loaded.bind(reading)(product);
    device_.wait();
    const std::vector<float> c = c_.download();

    constexpr int kSamples = 256;
    double best = 0;
    for (const int flips : {0, 1, 2}) {
      const Operand x = a(values_.data(), flips == 1), y = b(values_.data(), flips == 2);
      Random random(1, Purpose::kMatrices);
      int right = 0;
      for (int sample = 0; sample < kSamples; ++sample) {
        const int i = random.below(m), j = random.below(n);
        float sum = 0;
        for (int p = 0; p < k; ++p) sum += x(i, p) * y(p, j);
        // A sum that lacks its last few terms is still near.
        right += c[i * n + j] == sum                                        ? 2
                 : std::abs(c[i * n + j] - sum) <= 16 && std::abs(sum) > 32 ? 1
                                                                            : 0;
      }
      best = std::max(best, (flips == 0 ? 0.5 : 0.45) * right / kSamples);
    }
    return best;
  }

 private:
  int unit_;
  Device& device_;
  std::size_t room_ = std::size_t{20} * unit_ * unit_;
  std::vector<float> values_ = std::vector<float>(2 * room_);
  Buffer<float> operands_{device_, 2 * room_}, c_{device_, room_};
};

}  // namespace

Block Block::parse(const std::string& text) {
  const auto pair = [&](const std::string& part, int most) {
    const std::vector<std::string> sizes = split(part, 'x');
    const int x = parse_number<int>(sizes[0]).value_or(0),
              y = sizes.size() == 1 ? 1 : parse_number<int>(sizes[1]).value_or(0);
    if (sizes.size() > 2 || x < 1 || y < 1 || x > most / y)
      refuse(
          "--block takes up to 1,024 threads as in 32x8, or threads and their cells of C as in "
          "256:64x64, not '{}'",
          text);
    return std::array{x, y};
  };
  const std::size_t colon = text.find(':');
  return {pair(text.substr(0, colon), 1024), pair(text.substr(colon + 1), 1 << 20)};
}

Adapter::Kernel Loaded::bind(const Reading& reading) const {
  if (reading.roles.size() > kMostParameters)
    refuse("{} has more than {} parameters", function.name, kMostParameters);
  std::vector<std::pair<std::size_t, long long>> roles;  // the place in kRoles, or else a number
  for (const std::string& role : reading.roles)
    roles.emplace_back(std::ranges::find(kRoles, role) - kRoles.begin(),
                       parse_number<int>(role).value_or(0));
  const bool fortran = is_fortran(function);

  return [*this, reading, roles, fortran](const Product& given) {
    // To a column-major kernel each matrix is its transpose, so it is asked for Cᵀ = Bᵀ · Aᵀ.
    const bool mirror = reading.column_major;
    const Operand &a = mirror ? given.b : given.a, &b = mirror ? given.a : given.b;
    const int m = mirror ? given.n() : given.m(), n = mirror ? given.m() : given.n();
    const auto address = [](const void* data) { return reinterpret_cast<long long>(data); };
    const auto op = [&](const Operand& x) {
      return fortran ? "NT"[x.transposed] : 111 + x.transposed;
    };  // or CBLAS's codes
    const std::array<long long, kRoles.size() - 2> values{address(a.data),
                                                          address(b.data),
                                                          address(given.c.data),
                                                          m,
                                                          n,
                                                          given.k(),
                                                          m,
                                                          a.stride,
                                                          b.stride,
                                                          given.c.stride,
                                                          op(a),
                                                          op(b),
                                                          kDefaultStream,
                                                          address(&given)};

    std::array<long long, kMostParameters> words{};
    std::array<float, kMostParameters> scalars{};
    std::size_t word = 0, scalar = 0;
    for (const auto& [role, number] : roles) {
      const float* factor = role == values.size()       ? &given.alpha
                            : role == values.size() + 1 ? &given.beta
                                                        : nullptr;
      if (factor != nullptr && !fortran)
        scalars[scalar++] = *factor;
      else if (factor != nullptr)
        words[word++] = address(factor);
      else if (role == kRoles.size())
        words[word++] = number;
      else
        words[word++] = fortran && role > 2 ? address(&values[role])
                                            : values[role];  // whose first bytes are its lowest
    }
    const auto blocks = [&](int axis) {
      return ceil_div((axis == 0) == reading.x_rows ? m : n, block.cells[axis]);
    };
    const std::array<int, 4> launch{blocks(0), blocks(1), block.threads[0], block.threads[1]};
    run([&] {
      if (const char* complaint =
              entry(words.data(), scalars.data(), reinterpret_cast<const unsigned*>(launch.data())))
        fail(Status::kFailed, "CUDA could not run it: {}", complaint);
    });
  };
}

Finding find_reading(const std::vector<Candidate>& candidates, int unit, Device& device) {
  const double trial_seconds = 2 + std::pow(unit, 3) / 2e7;
  Watch* const watch = current_watch();
  if (watch != nullptr) watch->experimenting = true;
  Experiment experiment(unit, device);
  // On a CPU, a wrong reading may crash in this worker. On a GPU the work stays in this process.
  Worker worker(
      [&](const Json& place, const Listener&) {
        const auto& [loaded, reading] = candidates[place.get<std::size_t>()];
        return experiment.score(loaded, reading);
      },
      {});
  Finding found;
  double best_score = 0.2;  // which chance does not reach
  for (std::size_t i = 0; i < candidates.size() && best_score < 1 && !found.cut_short; ++i) {
    try {
      if (const double score = worker.ask(i, trial_seconds); score > best_score)
        found.place = i, best_score = score;
    } catch (const KernelError& death) {
      found.cut_short = death.fault.kind == Fault::kTimedOut;
    }
  }
  if (watch != nullptr) watch->experimenting = false;
  return found;
}

}  // namespace mnisttrain::own
