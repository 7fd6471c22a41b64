#include "kernels/check/trial.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "kernels/check/pattern.h"
#include "kernels/own/adapter.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/timing.h"
#include "support/watch.h"

namespace mnisttrain {
namespace {

constexpr double kMostFencedFlops = 1e9;  // copying larger matrices would slow the check down

// A matrix's buffer, moved between two stretches of pages that fault when they are touched. Without
// `faults` they are zeros, so that a kernel can overrun the matrix and go on.
class Fence {
 public:
  Fence(Device& device, const Buffer<float>& buffer, const Operand& x, bool at_start, bool faults)
      : buffer_(buffer) {
    const std::ptrdiff_t height = x.transposed ? x.cols : x.rows,
                         width = x.transposed ? x.rows : x.cols;
    // It keeps its place within a cache line, and with that its alignment.
    const std::ptrdiff_t offset = x.data - buffer.data(), lead = offset % 16;
    const std::ptrdiff_t lines =
        round_up(lead + (height * width == 0 ? 0 : (height - 1) * x.stride + width), 16);
    const std::ptrdiff_t open = round_up(lines, ::getpagesize() / 4);
    const std::size_t bytes = sizeof(float) * (open + 2 * kStretch);
    void* all = ::mmap(nullptr, bytes, faults ? PROT_NONE : PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED) throw std::bad_alloc();  // NOLINT(performance-no-int-to-ptr)
    memory_ = {all, [bytes](void* pages) { ::munmap(pages, bytes); }};
    device.add_owner(memory_);
    float* const pages = static_cast<float*>(all) + kStretch;
    ::mprotect(pages, sizeof(float) * open, PROT_READ | PROT_WRITE);
    data = pages + (at_start ? 0 : open - lines) + lead;
    origin_ = data - offset;
    first_ = faults ? std::max<std::ptrdiff_t>(0, pages - origin_) : 0;
    end_ = faults ? std::min(std::ssize(buffer), pages + open - origin_) : std::ssize(buffer);
  }

  void fill() const { std::copy(buffer_.data() + first_, buffer_.data() + end_, origin_ + first_); }
  void drain() const { std::copy(origin_ + first_, origin_ + end_, buffer_.data() + first_); }

  float* data;

 private:
  static constexpr std::ptrdiff_t kStretch = 1 << 22;  // floats

  const Buffer<float>& buffer_;
  std::shared_ptr<void> memory_;
  float* origin_;               // where the buffer's first float would be
  std::ptrdiff_t first_, end_;  // of its floats that are within reach
};

double variation_between(const std::vector<float>& x, const std::vector<float>& y) {
  double largest = 1e-30, difference = 0;
  for (std::size_t i = 0; i < std::min(x.size(), y.size()); ++i) {
    largest = std::max<double>(largest, std::abs(x[i]));  // which passes over NaN
    difference = std::max<double>(difference, std::abs(x[i] - y[i]));
  }
  return std::min(1.0, difference / largest);
}

}  // namespace

Json Observation::to_json() const {
  return {outcome,           shape.m,           shape.n,    shape.k,
          shape.transpose_a, shape.transpose_b, failure,    std::min(1e30, error),
          seconds,           failed_call,       has_nan,    variation,
          pattern.diagnosis, pattern.cause,     pattern.map};
}

Observation Observation::from_json(const Json& j) {
  return {j[0],  {j[1], j[2], j[3], j[4], j[5]}, j[6], j[7], j[8], j[9], j[10],
          j[11], {j[12], j[13], j[14]}};
}

Observation run_trial(const Backend& backend, Trial trial) {
  Device& device = *backend.device;
  GemmCase& gemm_case = trial.product;
  const auto* adapter = dynamic_cast<const Adapter*>(backend.gemm.get());
  if (adapter != nullptr && trial.plain() && gemm_case.shape.flops() > 0)
    gemm_case.shape = adapter->native(gemm_case.shape);
  const Precision precision = std::max(trial.lenience, backend.gemm->precision());

  HostProduct host(gemm_case);
  const HostProduct::Copy copy = host.copy_to(device);
  Product product = copy.product;
  std::vector<Fence> fences;
  if (device.kind() == DeviceKind::kCpu && gemm_case.shape.flops() < kMostFencedFlops) {
    const bool contained = current_watch() != nullptr;  // or a fault would end the caller
    const auto fence = [&](const Buffer<float>& buffer, const Operand& x) {
      return fences
          .emplace_back(device, buffer, x, gemm_case.seed % 2 == 1,
                        contained && (gemm_case.guarded >> fences.size() & 1) != 0)
          .data;
    };
    product.a.data = fence(copy.a, product.a), product.b.data = fence(copy.b, product.b),
    product.c.data = fence(copy.c, product.c);
  }

  Observation seen{"passed", gemm_case.shape};
  std::vector<float> previous;
  for (int call = 0; call < trial.calls && (seen.passed() || !trial.fresh); ++call) {
    if (call > 0) {
      if (trial.fresh) gemm_case.seed += 2, host = HostProduct(gemm_case);
      host.upload_operands(copy, device), host.upload_c(copy, device);
    }
    for (const Fence& fence : fences) fence.fill();
    Verdict verdict;
    try {
      // On a GPU a graph catches a launch on the wrong stream. An adapter first needs a plain call,
      // as in training.
      const Work multiply = [&] { (*backend.gemm)(product); };
      const Work work = adapter != nullptr && call == 0 ? multiply : device.record(multiply);
      const Stopwatch stopwatch;
      work();
      device.wait();
      seen.seconds = stopwatch.seconds();
    } catch (const Error& error) {
      device.wait();  // throws again if the GPU has faulted, and not if it only refused a launch
      verdict.failure = error.what();
    }
    for (const Fence& fence : fences) fence.drain();
    if (verdict.failure.empty()) verdict = host.judge(copy, precision);
    if (const std::string operand = host.changed_operand(copy); !operand.empty())
      verdict.failure = "it changed " + operand;
    seen.error = std::max(seen.error, verdict.error);
    if (trial.calls == 1 && verdict.failure.empty()) break;

    const std::vector<float> floats = copy.c.download();
    if (!trial.fresh)
      seen.variation = std::max(seen.variation, variation_between(floats, previous));
    previous = floats;
    if (verdict.failure.empty() || !seen.passed()) continue;
    seen.outcome = "wrong", seen.failure = verdict.failure, seen.failed_call = call;
    const Operand got = host.c(floats);
    for (int i = 0; i < got.rows; ++i)
      seen.has_nan |=
          std::any_of(&got(i, 0), &got(i, got.cols), [](float x) { return std::isnan(x); });
    if (trial.study)
      seen.pattern = find_pattern(host, gemm_case, got, precision,
                                  adapter != nullptr && adapter->abilities().column_major);
  }
  return seen;
}

}  // namespace mnisttrain
