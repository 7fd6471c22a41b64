#include "kernels/check/cure.h"

#include <algorithm>

#include "support/timing.h"

namespace mnisttrain {
namespace {

constexpr double kCpuSeconds = 12, kGpuSeconds = 40;  // after which no further cure is tried

constexpr double kLargeFlops = 2e8;  // of a failure that is slow to try again

// Tries cures on a few products, which it pads and clears itself, so that one worker serves all.
class Rehearsal {
 public:
  Rehearsal(Subject& subject, const Failure& failure) : subject_(subject), failure_(failure) {}

  bool passes(const Cure& cure) const {
    const Abilities padding{.multiple = cure.multiple};
    const int p = cure.multiple == 0 ? 16 : std::max(cure.multiple, 1);
    Trial trial = failure_.trial;
    trial.lenience = cure.precision;
    trial.product.zero_c = cure.zero_c;
    if (failure_.seen.fault.kind == Fault::kTimedOut) trial.timeout = 0.5;
    Trial simple = trial;
    simple.product = {.zero_c = cure.zero_c};
    simple.calls = 1;
    const auto padded = [&](const Shape& s) { return padding.native(s); };
    return subject_.passes(simple, {padded({p, p, p}), padded({p, 2 * p, 3 * p}),
                                    padded({3 * p, p, 2 * p}), padded({37, 41, 35})}) &&
           subject_.passes(trial, {padded(failure_.seen.shape)});
  }

  // Takes back what it does not need.
  Cure least(Cure cure) const {
    if (cure.zero_c && passes({cure.multiple, false, cure.precision})) cure.zero_c = false;
    for (const Precision precision : {Precision::kFp32, Precision::kTf32}) {
      if (precision < cure.precision && passes({cure.multiple, cure.zero_c, precision}))
        cure.precision = precision;
    }
    return cure;
  }

 private:
  Subject& subject_;
  const Failure& failure_;
};

}  // namespace

BackendOptions Cure::applied_to(BackendOptions options) const {
  if (multiple != 1) options.gemm.pad = multiple == 0 ? "pow2" : std::to_string(multiple);
  options.gemm.adds_to_c |= zero_c;
  options.gemm.precision = std::max(options.gemm.precision, precision);
  return options;
}

std::vector<std::string> Cure::flags() const {
  std::vector<std::string> flags;
  if (multiple != 1) flags.push_back("--pad " + applied_to({}).gemm.pad);
  if (zero_c) flags.emplace_back("--adds-to-c");
  if (precision != Precision::kFp32)
    flags.push_back(fmt::format("--precision {}", name_of(precision)));
  return flags;
}

std::optional<Cure> find_cure(Subject& subject, const Failure& first,
                              const std::vector<Shape>& shapes) {
  const Stopwatch stopwatch;
  const double seconds = subject.entry().device == DeviceKind::kCpu ? kCpuSeconds : kGpuSeconds;
  const int present = subject.open().traits.can.multiple;
  std::vector<int> multiples{1,  2,  3,  4,  5,  6,  8,   10, 12,  16,
                             20, 24, 32, 48, 64, 96, 128, 0,  192, 256};
  if (first.seen.shape.flops() > kLargeFlops) multiples = {1, 16, 128};
  if (subject.open().traits.can.fixed.m > 0) multiples = {1};
  std::erase_if(multiples, [&](int p) { return p != 1 && (present == 0 || p % present != 0); });

  // A cure that the whole check refutes leaves another failure, which the next must cure too.
  Failure failure = first;
  Cure needed;
  for (auto multiple = multiples.begin();
       multiple != multiples.end() && stopwatch.seconds() < seconds;) {
    subject.listener().progress("looking for flags that help", stopwatch.seconds() / seconds);
    const Rehearsal rehearsal(subject, failure);
    const Cure most{*multiple, true, Precision::kBf16};
    Cure cure = rehearsal.passes(most) ? rehearsal.least(most) : needed;
    cure.zero_c |= needed.zero_c;
    cure.precision = std::max(cure.precision, needed.precision);
    if (cure.flags() == needed.flags()) {
      ++multiple;
      continue;
    }
    Subject cured = subject.with(cure.applied_to(subject.options()));
    const TableResult result = run_table(cured, shapes, true);
    if (!result.failure) return cure;
    failure = *result.failure;
    needed = cure;
  }
  return std::nullopt;
}

}  // namespace mnisttrain
